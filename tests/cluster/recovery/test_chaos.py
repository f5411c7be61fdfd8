"""Seeded faults against running jobs. `make chaos` sets CHAOS_FAULTS and CHAOS_SEED."""

import os
import random
import time
from collections import Counter

import pytest
from harness.cluster_processes import processes
from harness.faults import FAULTS, operator_process
from harness.toy_job import ToyJob
from harness.waiting import wait_until

COUNT = int(os.environ.get("CHAOS_FAULTS", len(FAULTS)))
SEED = int(os.environ.get("CHAOS_SEED", 1))
# Each round has new jobs, and each kind of fault twice.
FAULTS_PER_ROUND = 2 * len(FAULTS)
# The chance that a fault does not wait for the job to recover from the one before.
OVERLAP = 0.2
# Its sockets to the API server, its event loops and its log, with room to spare.
OPERATOR_DESCRIPTORS = 64


def start_jobs(namespace, folder):
    restart = {"limit": 100, "hangTimeoutSeconds": 10}
    shapes = {
        "cold": {"nodes": 2, "processesPerNode": 2, "restart": restart},
        "warm": {"nodes": 2, "spares": 1, "restart": {**restart, "preload": ["numpy"]}},
        "recreated": {"nodes": 2, "restart": {**restart, "mode": "Recreate"}},
    }
    jobs = [ToyJob(namespace, folder / name, 2000, **shape) for name, shape in shapes.items()]
    for job in jobs:
        job.await_save()
    return jobs


def disturb(jobs, faults, rng):
    """Injects the faults. Returns how many restarts each job may have been charged."""
    chargeable = Counter()
    # The run that a job's last fault must end. Other jobs are hit while it recovers.
    doomed_run = dict.fromkeys(jobs, -1)
    for fault in faults:
        job = rng.choice(jobs)
        if rng.random() > OVERLAP:
            job.await_save(after_run=doomed_run[job])
        time.sleep(rng.random())
        run = job.latest().run
        print(f"{time.strftime('%X')} {fault.name}: {job.name}, run {run}", flush=True)
        fault.inject(job, random.Random(rng.random()))
        chargeable[job] += fault.chargeable
        if fault.restarts:
            doomed_run[job] = run
    for job in jobs:
        job.await_save(after_run=doomed_run[job])
    return chargeable


def assert_nothing_is_left(namespace):
    def await_none(find):
        wait_until(find, lambda leftovers: not leftovers)

    cluster = namespace.cluster
    await_none(lambda: [p for p in processes(cluster) if "RANKWISE_TOKEN" in p.variables])
    namespace.kubectl("delete", "tj", "--all")
    await_none(lambda: namespace.get("pods,services")["items"])
    assert len(os.listdir(f"/proc/{operator_process(cluster).pid}/fd")) <= OPERATOR_DESCRIPTORS
    # The runtime's shared memory ends with its processes; a pod's /dev/shm is one of these.
    await_none(lambda: list(cluster.home.glob("nodes/*/kubelet/pods/*/volumes/*empty-dir/*")))


@pytest.mark.timeout(900)
@pytest.mark.parametrize("first", range(0, COUNT, FAULTS_PER_ROUND))
def test_jobs_end_as_if_nothing_had_happened(wide_namespace, tmp_path, first):
    rng = random.Random(f"{SEED}/{first}")
    faults = rng.sample(FAULTS, len(FAULTS)) + rng.sample(FAULTS, len(FAULTS))
    jobs = start_jobs(wide_namespace, tmp_path)

    chargeable = disturb(jobs, faults[: COUNT - first], rng)

    for job in jobs:
        status = job.finish_unharmed()
        restarts, disruptions = status.get("restarts", 0), status.get("disruptions", 0)
        print(f"{job.name}: {chargeable[job]} chargeable, {restarts=}, {disruptions=}")
        assert restarts <= chargeable[job]
    assert_nothing_is_left(wide_namespace)
