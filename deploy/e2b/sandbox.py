"""Runs a command in a new E2B sandbox that has no internet, for `egress-pep attach`.

    egress-pep attach --mission mission.yaml -- python3 sandbox.py -- curl https://example.com

Standard input and output carry the relay's stream. The sandbox is killed when that ends.
"""

import argparse
import base64
import os
import shlex
import shutil
import sys
import threading

from e2b import Sandbox

RELAY = "/tmp/egress-pep"
# A line of the relay's has one frame, of 64 KiB at most.
MAX_LINE = 1 << 20


def prepare(sandbox: Sandbox, binary: str) -> None:
    with open(binary, "rb") as program:
        sandbox.files.write(RELAY, program)
    # The relay runs as the ordinary user, and listens on ports 53, 80 and 443.
    sandbox.commands.run(
        f"chmod 755 {RELAY} && echo 0 >/proc/sys/net/ipv4/ip_unprivileged_port_start"
        " && echo nameserver 127.0.0.1 >/etc/resolv.conf",
        user="root",
    )


def pass_input(sandbox: Sandbox, pid: int) -> None:
    try:
        while data := os.read(0, 256 << 10):
            sandbox.commands.send_stdin(pid, base64.b64encode(data).decode() + "\n")
    finally:
        sandbox.kill()
        os._exit(0)


def pass_output(relay) -> None:
    unfinished = ""
    for stdout, stderr, _ in relay:
        # The SDK would keep all of the sandbox's traffic in memory.
        relay._stdout = relay._stderr = ""
        sys.stderr.write(stderr or "")
        *lines, unfinished = (unfinished + (stdout or "")).split("\n")
        if len(unfinished) > MAX_LINE:
            sys.exit("the sandbox did not answer as a relay does")
        sys.stdout.buffer.write(b"".join(base64.b64decode(line) for line in lines))
        sys.stdout.buffer.flush()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--template", help="the E2B template (default: E2B's own)")
    parser.add_argument("--timeout", type=int, default=3600, help="seconds until E2B kills the sandbox")
    parser.add_argument("--binary", default=shutil.which("egress-pep"), help="egress-pep for linux/amd64")
    parser.add_argument("command", nargs="+")
    options = parser.parse_args()
    if not options.binary:
        parser.error("egress-pep is not on the PATH; give --binary")

    sandbox = Sandbox.create(
        template=options.template,
        timeout=options.timeout,
        allow_internet_access=False,
        network={"allow_public_traffic": False},
    )
    try:
        prepare(sandbox, options.binary)
        # The SDK gives output as text, which would spoil a binary stream.
        line = shlex.join([RELAY, "relay", "--base64", "--", *options.command])
        relay = sandbox.commands.run(line, background=True, stdin=True, timeout=0)
        threading.Thread(target=pass_input, args=(sandbox, relay.pid), daemon=True).start()
        pass_output(relay)
    finally:
        sandbox.kill()


if __name__ == "__main__":
    main()
