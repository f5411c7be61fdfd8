"""A real control plane with no node, and the operator as the chart would run it."""

import contextlib
import json
import os
import re
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import yaml

sys.path.insert(0, str(Path(__file__).parents[2]))
from harness.api import Api
from harness.cluster import Cluster
from harness.operator_process import CHART, OperatorProcess
from harness.waiting import wait_until

NAMESPACE = "--namespace=rankwise-system"
NO_RATE_LIMIT = "--kube-api-qps=10000 --kube-api-burst=10000"


@contextlib.contextmanager
def control_plane(controller_flags=""):
    flags = f"--controllers=*,-podgc {controller_flags}"
    cluster = Cluster(f"bench-{os.getpid()}", RANKWISE_CLUSTER_CONTROLLER_FLAGS=flags)
    try:
        cluster.script("cluster", "up", "--control-plane-only")
        yield Api(cluster)
    finally:
        cluster.script("cluster", "down")


def install_chart(api):
    """Returns a function that makes a replica, with the chart's flags and service account."""
    cluster = api.cluster
    cluster.run("helm", "install", "rankwise", CHART, NAMESPACE, "--create-namespace")
    api.await_served("rankwise.dev/v1alpha1/trainingjobs")
    deployment = cluster.kubectl("get", NAMESPACE, "deploy/rankwise-operator", "-o=json").stdout
    flags = json.loads(deployment)["spec"]["template"]["spec"]["containers"][0]["args"]
    flags = [re.sub(r"(?<=--http-port=)\d+", "0", flag) for flag in flags]

    config = yaml.safe_load(cluster.kubeconfig.read_text())
    token = cluster.kubectl("create", "token", NAMESPACE, "rankwise-operator").stdout.strip()
    config["users"][0]["user"] = {"token": token}
    account = SimpleNamespace(kubeconfig=cluster.home / "operator.conf")
    account.kubeconfig.write_text(json.dumps(config))
    return lambda: OperatorProcess(cluster, account, *flags, "--public-metrics")


def await_leader(operator):
    wait_until(lambda: operator.http("/readyz") == (200, "leading\n"))


def resident_mib(operator):
    status = Path(f"/proc/{operator.process.pid}/status").read_text()
    return int(re.search(r"VmRSS:\s+(\d+)", status)[1]) / 1024


def cpu_seconds(operator):
    return time.clock_gettime((~operator.process.pid << 3) | 2)  # as clock_getcpuclockid makes it


def count(space, kind):
    page = space.call("GET", kind, "?limit=1")
    return len(page["items"]) + page["metadata"].get("remainingItemCount", 0)


def await_count(space, kind, is_enough):
    deadline = time.monotonic() + 600
    while not is_enough(count(space, kind)):
        assert time.monotonic() < deadline, f"still {count(space, kind)} {kind}"
        time.sleep(0.05)
