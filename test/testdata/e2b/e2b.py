"""Stands in for E2B's SDK. A sandbox is a network and mount namespace, and output comes as text in odd pieces."""

import os
import signal
import subprocess

SET_UP = "ip link set lo up; : >resolv.conf; mount --bind resolv.conf /etc/resolv.conf; echo; exec sleep 600"


class Handle:
    def __init__(self, process):
        self.process, self.pid = process, process.pid

    def __iter__(self):
        while data := os.read(self.process.stdout.fileno(), 1001):
            yield data.decode("utf-8", "replace"), None, None


class Sandbox:
    @classmethod
    def create(cls, template=None, timeout=None, allow_internet_access=True, network=None):
        assert allow_internet_access is False and network == {"allow_public_traffic": False}
        sandbox = cls()
        sandbox.files = sandbox.commands = sandbox
        holder = subprocess.Popen(["unshare", "-rnm", "sh", "-ec", SET_UP], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, start_new_session=True)
        holder.stdout.readline()
        sandbox.processes = {holder.pid: holder}
        sandbox.enter = ["nsenter", "--preserve-credentials", "-U", "-n", "-m", f"--wd={os.getcwd()}", "-t", str(holder.pid), "sh", "-c"]
        return sandbox

    def write(self, path, data):
        with open(os.path.basename(path), "wb") as file:
            file.write(data.read())

    def run(self, cmd, background=False, user=None, stdin=False, timeout=60):
        line = self.enter + [cmd.replace("/tmp/egress-pep", "./egress-pep")]
        if not background:
            assert user == "root"
            return subprocess.run(line, check=True, stdin=subprocess.DEVNULL)
        assert stdin and timeout == 0
        process = subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True)
        self.processes[process.pid] = process
        return Handle(process)

    def send_stdin(self, pid, data):
        self.processes[pid].stdin.write(data.encode())
        self.processes[pid].stdin.flush()

    def kill(self):
        open("killed", "w").close()
        for pid in self.processes:
            os.killpg(pid, signal.SIGKILL)
