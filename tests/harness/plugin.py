"""Runs kubectl-rankwise."""

import json
import os
import subprocess

from harness.paths import BUILD

PLUGIN = BUILD / "bin/kubectl-rankwise"


def plugin(*args, input=None, code=0, env=None, cwd=None):
    """Runs it with no cluster. `input` is text, bytes, or an object to pass as JSON."""
    if isinstance(input, dict):
        input = json.dumps(input)
    result = subprocess.run(
        [PLUGIN, *map(str, args)],
        input=input.encode() if isinstance(input, str) else input or b"",
        env={**os.environ, "KUBECONFIG": os.devnull, **(env or {})},
        capture_output=True,
        cwd=cwd,
    )
    result.stdout, result.stderr = result.stdout.decode(), result.stderr.decode()
    assert code in (None, result.returncode), f"{result.returncode}\n{result.stdout}{result.stderr}"
    return result


def rankwise(namespace, *args, code=0, input=None):
    """Runs it through kubectl, in a namespace of a cluster."""
    command = ["rankwise", "-n", namespace.name, *args]
    result = namespace.cluster.kubectl(*command, input=input or "", check=False)
    assert result.returncode == code, result.stdout + result.stderr
    return result


def shell_job(name, script, container=None, pod=None, **spec):
    trainer = {
        "name": "trainer",
        "image": "testbed.local/busybox:1",
        "command": ["sh", "-c", script],
    }
    pod = {"containers": [{**trainer, **(container or {})}], **(pod or {})}
    return {
        "apiVersion": "rankwise.dev/v1alpha1",
        "kind": "TrainingJob",
        "metadata": {"name": name},
        "spec": {"launch": "Ranks", **spec, "template": {"spec": pod}},
    }
