"""Pods that run this machine's Python and PyTorch, which saves loading a 2 GB image."""

import sys

from harness.paths import BUILD, REPO


def host_pod_spec(command, *folders, with_runtime=True, env=None):
    """A pod spec that sees /usr, Python, the checkout and `folders` at their own paths."""
    read_only = list(dict.fromkeys(["/usr", sys.prefix, str(REPO), str(BUILD)]))
    paths = [*read_only, *map(str, folders)]
    variables = {"PATH": f"{sys.prefix}/bin:/usr/bin", "HOME": "/tmp", "USER": "trainer"}
    if with_runtime:
        variables["PYTHONPATH"] = str(BUILD / "python")
    container = {
        "name": "trainer",
        "image": "testbed.local/host:1",
        "command": list(map(str, command)),
        "env": [{"name": k, "value": str(v)} for k, v in {**variables, **(env or {})}.items()],
        "volumeMounts": [
            {"name": f"host-{i}", "mountPath": path, "readOnly": path in read_only}
            for i, path in enumerate(paths)
        ],
    }
    volumes = [{"name": f"host-{i}", "hostPath": {"path": path}} for i, path in enumerate(paths)]
    return {"containers": [container], "volumes": volumes}


def training_job(name, pod_spec, **spec):
    return {
        "apiVersion": "rankwise.dev/v1alpha1",
        "kind": "TrainingJob",
        "metadata": {"name": name},
        "spec": {**spec, "template": {"spec": pod_spec}},
    }
