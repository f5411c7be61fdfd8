"""The faults of the chaos test. Each takes a ChaosJob and a seeded random generator."""

import contextlib
import errno
import json
import os
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from harness.cluster_processes import processes, processes_of_pod, ranks_of_job, workers_of_job
from harness.waiting import wait_until

# Where the object store listens, in the cluster's own network.
STORE_ADDRESS, STORE_PORT = "10.243.0.1", 11000


@dataclass(frozen=True)
class Fault:
    name: str
    inject: Callable
    # Whether it may cost one restart of the job's budget.
    chargeable: bool
    # Whether the ranks must start again because of it.
    restarts: bool


def operator_process(cluster):
    def running():
        return [p for p in processes(cluster) if p.arguments[:1] == ["/usr/bin/rankwise-operator"]]

    # The kubelet waits longer each time that a container dies.
    return wait_until(running, timeout=330)[0]


def _pod(job, rng):
    def running():
        pods = job.namespace.pods(job.name)
        members = (pod for pod in pods if "rankwise.dev/spare" not in pod["metadata"]["labels"])
        alive = (pod for pod in members if "deletionTimestamp" not in pod["metadata"])
        return [pod for pod in alive if pod["status"]["phase"] == "Running"]

    return rng.choice(wait_until(running))


def _agent_pid(job, rng):
    def agents():
        found = processes_of_pod(job.namespace.cluster, _pod(job, rng))
        return [p.pid for p in found if p.is_first_in_container and "NODE_RANK" in p.variables]

    return wait_until(agents)[0]


def _signal(find_pid, number):
    def inject(job, rng):
        while True:
            with contextlib.suppress(ProcessLookupError):  # another fault ended it first
                return os.kill(find_pid(job, rng), number)

    return inject


def _rank_pid(job, rng):
    ranks = wait_until(lambda: ranks_of_job(job.namespace, job.name))
    return ranks[rng.choice(sorted(ranks))]


def _worker_pid(job, rng):
    return rng.choice(wait_until(lambda: workers_of_job(job.namespace, job.name)))


def _delete_pod(job, rng):
    name = _pod(job, rng)["metadata"]["name"]
    job.namespace.kubectl("delete", "pod", name, "--wait=false", "--ignore-not-found")


def _evict_pod(job, rng):
    job.namespace.evict(_pod(job, rng), check=False)


def _kill_operator(job, rng):
    cluster = job.namespace.cluster
    os.kill(operator_process(cluster).pid, signal.SIGKILL)
    # A new pod, so that the kubelet's growing delay does not set the pace of the test.
    cluster.kubectl("delete", "pods", "--all", "--namespace=rankwise-system", "--wait=false")


def _restart_api(job, rng):
    job.namespace.cluster.script("cluster", "restart-api")


def _resize(job, rng):
    present = job.namespace.get("tj", job.name)["spec"]["nodes"]
    patch = {"spec": {"nodes": rng.choice(sorted({1, 2, 3} - {present}))}}
    job.namespace.kubectl("patch", "tj", job.name, "--type=merge", "-p", json.dumps(patch))


def _on_a_machine(begin, end, seconds):
    """That of one of the job's pods, which may be the operator's and other jobs' too."""

    def inject(job, rng):
        cluster, node = job.namespace.cluster, _pod(job, rng)["spec"]["nodeName"]
        cluster.script("cluster", "node", begin, node)
        time.sleep(rng.uniform(*seconds))
        cluster.script("cluster", "node", end, node)

    return inject


def shared_disk(cluster):
    return Path(f"/proc/{(cluster.home / 'pid').read_text().strip()}/root{cluster.home}/disk")


def _fill_disk(job, rng):
    filler = shared_disk(job.namespace.cluster) / "filler"
    with filler.open("wb", buffering=0) as file:
        for _ in range(rng.randrange(30, 80)):  # also what pruning frees meanwhile
            try:
                while True:
                    file.write(bytes(1 << 20))
            except OSError as error:
                assert error.errno == errno.ENOSPC
            time.sleep(0.1)
    filler.unlink()


def _take_the_object_store(job, rng):
    rule = ["INPUT", "-p", "tcp", "--dport", STORE_PORT, "-j", rng.choice(["DROP", "REJECT"])]
    job.namespace.cluster.run("iptables", "--wait", "--insert", *rule)
    time.sleep(rng.uniform(3, 10))
    job.namespace.cluster.run("iptables", "--wait", "--delete", *rule)


def _of_process(verb, whom, find_pid, chargeable=True, restarts=True):
    number = {"kill": signal.SIGKILL, "freeze": signal.SIGSTOP}[verb]
    return Fault(f"{verb} {whom}", _signal(find_pid, number), chargeable, restarts)


JOB_FAULTS = [
    _of_process("kill", "a rank", _rank_pid),
    _of_process("freeze", "a rank", _rank_pid),
    _of_process("kill", "a worker", _worker_pid, chargeable=False, restarts=False),
    _of_process("freeze", "a worker", _worker_pid),
    _of_process("kill", "an agent", _agent_pid),
    _of_process("freeze", "an agent", _agent_pid),
    Fault("delete a pod", _delete_pod, chargeable=False, restarts=True),
    Fault("evict a pod", _evict_pod, chargeable=False, restarts=True),
]
RESIZE = Fault("resize", _resize, chargeable=False, restarts=True)
# These last a while, and may befall every job.
CLUSTER_FAULTS = [
    Fault("kill the operator", _kill_operator, chargeable=False, restarts=False),
    Fault("kill the API server", _restart_api, chargeable=False, restarts=False),
    Fault("a dead machine", _on_a_machine("kill", "start", (12, 18)), True, False),
    Fault("a rebooted machine", _on_a_machine("kill", "start", (0, 1)), True, False),
    Fault("a partition", _on_a_machine("cut", "heal", (2, 12)), True, False),
    Fault("a one-way partition", _on_a_machine("deafen", "heal", (2, 12)), True, False),
    Fault("a slow network", _on_a_machine("delay", "heal", (4, 8)), True, False),
    Fault("a full disk", _fill_disk, chargeable=True, restarts=False),
    Fault("no object store", _take_the_object_store, chargeable=True, restarts=False),
]
