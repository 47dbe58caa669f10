"""Stands in for heat-agents in the benchmark of the whole chain, since Debian has no package of it.

Usage: run_and_signal.py DEPLOYMENTS.json CA.pem

heat-agents starts three Python programs for a deployment: 55-heat-config, the hook and
heat-config-notify. This is one, which imports what the last of them does, and keeps no records.
"""
import json
import subprocess
import sys

import heatclient.client  # noqa: F401
import keystoneclient.v3.client  # noqa: F401
import requests
import zaqarclient.queues.v1.client  # noqa: F401


def main(path, ca):
    with open(path) as file:
        deployments = json.load(file)

    for deployment in deployments:
        inputs = {item["name"]: item["value"] for item in deployment["inputs"]}
        run = subprocess.run(["/bin/sh", "-c", deployment["config"]], env=inputs, capture_output=True, text=True)

        result = {"deploy_stdout": run.stdout, "deploy_stderr": run.stderr, "deploy_status_code": run.returncode}
        requests.post(inputs["deploy_signal_id"], json=result, verify=ca).raise_for_status()


main(*sys.argv[1:])
