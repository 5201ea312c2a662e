"""Starts one job under a template, as a team's own harness would. It needs a launcher's token.

    EGRESS_PEP_SERVER=https://gateway.example.com:3129 EGRESS_PEP_ADMIN_TOKEN=... CUSTOMER_TOKEN=... \
        python3 harness.py TEMPLATE '{"customer": "acme"}' COMMAND [ARG...]

It runs the command here, to keep the example short. Put your sandbox in that place.
"""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import urllib.error
import urllib.parse
import urllib.request

HEARTBEAT_SECONDS = 30


def call(path: str, body: dict) -> dict:
    headers = {"Authorization": "Bearer " + os.environ["EGRESS_PEP_ADMIN_TOKEN"], "Content-Type": "application/json"}
    request = urllib.request.Request(os.environ["EGRESS_PEP_SERVER"] + path, json.dumps(body).encode(), headers)
    try:
        with urllib.request.urlopen(request, timeout=60) as response:
            return json.load(response)
    except urllib.error.HTTPError as refusal:
        sys.exit(f"the gateway refused: {json.load(refusal)['detail']}")


def main(template: str, inputs: str, *command: str) -> int:
    with tempfile.NamedTemporaryFile("w", suffix=".pem") as bundle:
        mission = call(
            "/v1/missions?" + urllib.parse.urlencode({"ca_path": bundle.name}),
            {
                "template": template,
                "with": json.loads(inputs),
                "labels": {"harness": "example"},
                "credentials": {"customer": os.environ["CUSTOMER_TOKEN"]},
                "heartbeat_seconds": HEARTBEAT_SECONDS,
            },
        )
        print(mission["ca_bundle"], file=bundle, flush=True)
        job = subprocess.Popen(command, env={"PATH": os.environ["PATH"], **mission["env"]})
        try:
            while job.poll() is None:
                # This is refused once the Mission has been revoked.
                call(f"/v1/missions/{mission['id']}/heartbeat", {})
                with contextlib.suppress(subprocess.TimeoutExpired):
                    job.wait(HEARTBEAT_SECONDS / 3)
        finally:
            # After a failure here, the Mission ends for want of a heartbeat.
            job.kill()
        call(f"/v1/missions/{mission['id']}/complete", {})
        return job.returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
