"""The faults of the chaos test. Each takes a ToyJob and a seeded random generator."""

import contextlib
import os
import signal
from collections.abc import Callable
from dataclasses import dataclass

from harness.cluster_processes import processes, processes_of_pod, ranks_of_job, workers_of_job
from harness.waiting import wait_until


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
        with contextlib.suppress(ProcessLookupError):  # an earlier fault ended it first
            os.kill(find_pid(job, rng), number)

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


FAULTS = [
    Fault("kill a rank", _signal(_rank_pid, signal.SIGKILL), chargeable=True, restarts=True),
    Fault("freeze a rank", _signal(_rank_pid, signal.SIGSTOP), chargeable=True, restarts=True),
    Fault("kill a worker", _signal(_worker_pid, signal.SIGKILL), chargeable=False, restarts=False),
    Fault("freeze a worker", _signal(_worker_pid, signal.SIGSTOP), chargeable=True, restarts=True),
    Fault("kill an agent", _signal(_agent_pid, signal.SIGKILL), chargeable=True, restarts=True),
    Fault("freeze an agent", _signal(_agent_pid, signal.SIGSTOP), chargeable=True, restarts=True),
    Fault("delete a pod", _delete_pod, chargeable=False, restarts=True),
    Fault("evict a pod", _evict_pod, chargeable=False, restarts=True),
    Fault("kill the operator", _kill_operator, chargeable=False, restarts=False),
    Fault("kill the API server", _restart_api, chargeable=False, restarts=False),
]
