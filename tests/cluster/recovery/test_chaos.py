"""Seeded faults against running jobs, with default tolerations.

First some faults come alone. Then each job gets faults of its own, one after another, while the
cluster gets others, so that all kinds overlap. `make chaos` sets CHAOS_FAULTS and CHAOS_SEED.
"""

import contextlib
import itertools
import os
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness.chaos_job import SHARED_DISK, ChaosJob
from harness.cluster_processes import processes
from harness.faults import (
    CLUSTER_FAULTS,
    JOB_FAULTS,
    RESIZE,
    STORE_ADDRESS,
    STORE_PORT,
    operator_process,
)
from harness.s3_server import S3Server
from harness.waiting import wait_until

COUNT = int(os.environ.get("CHAOS_FAULTS", 16))
SEED = int(os.environ.get("CHAOS_SEED", 1))
# Each round has new jobs, and ends by checking them.
FAULTS_PER_ROUND = 125
FAULTS_ALONE = 3
# The chance that a job's next fault does not wait for it to recover.
HASTE = 0.2
# Its sockets to the API server, its event loops and its log, with room to spare.
OPERATOR_DESCRIPTORS = 64


def start_jobs(namespace, folder, store):
    restart = {"limit": 1000, "hangTimeoutSeconds": 10, "preload": ["numpy"]}
    shapes = {
        "ddp": ("torch", {"nodes": 2, "spares": 1, "restart": restart | {"preload": ["torch"]}}),
        "cold": (
            "numpy",
            {"nodes": 2, "processesPerNode": 2, "restart": restart | {"preload": []}},
        ),
        "elastic": ("numpy", {"nodes": 3, "elastic": {"waitSeconds": 0}, "restart": restart}),
        "recreated": ("numpy", {"nodes": 2, "restart": restart | {"mode": "Recreate"}}),
        "bucket": ("numpy", {"nodes": 2, "restart": restart}),
    }
    jobs = []
    for name, (framework, spec) in shapes.items():
        on_disk = f"{SHARED_DISK}/{namespace.name}/{name}"
        storage = store.new_place().location if name == "bucket" else on_disk
        jobs.append(ChaosJob(namespace, folder / name, framework, storage, store.variables, **spec))
    for job in jobs:
        job.await_training(timeout=150)
    return jobs


def faults_of(job):
    return JOB_FAULTS + [RESIZE] * 3 * ("elastic" in job.spec)


def inject(fault, job, rng):
    """Returns once the fault has passed, or has ended the attempt."""
    attempt = job.position()[0]

    def refusal():
        try:
            fault.inject(job, rng)
        except AssertionError as error:  # kubectl's, while the API server is down
            return error

    wait_until(refusal, lambda error: error is None, timeout=400)
    print(f"{time.strftime('%X')} {fault.name}: {job.name}, attempt {attempt}", flush=True)
    return attempt


def await_recovery(fault, job, attempt):
    # It may have hit a pod that was already on its way out.
    with contextlib.suppress(AssertionError):
        wait_until(job.position, lambda now: not fault.restarts or now[0] > attempt, timeout=30)
    job.await_training()


def disturb_alone(jobs, rng, done):
    """Alone, a fault may cost only what its kind does."""
    for _ in range(FAULTS_ALONE):
        job = rng.choice(jobs)
        fault = rng.choice(faults_of(job) + CLUSTER_FAULTS)
        before = job.namespace.status(job.name)["restarts"]
        await_recovery(fault, job, inject(fault, job, rng))
        for other in jobs:
            other.await_training()
        assert job.namespace.status(job.name)["restarts"] <= before + fault.chargeable, (
            job.describe()
        )
        done[fault.name] += 1


def disturb_together(jobs, count, rng, done):
    tickets, lock = iter(range(count)), threading.Lock()

    def keep_disturbing(targets, faults, rng):
        for fault in itertools.cycle(rng.sample(faults, len(faults))):
            with lock:
                if next(tickets, None) is None:
                    return
                done[fault.name] += 1
            job = rng.choice(targets)
            try:
                attempt = inject(fault, job, rng)
                if fault in CLUSTER_FAULTS or rng.random() > HASTE:
                    await_recovery(fault, job, attempt)
            except BaseException:
                with lock:
                    list(tickets)  # so that the others stop
                raise
            time.sleep(rng.random())

    plans = [([job], faults_of(job)) for job in jobs] + [(jobs, CLUSTER_FAULTS)]
    with ThreadPoolExecutor(len(plans)) as pool:
        runs = [pool.submit(keep_disturbing, *plan, random.Random(rng.random())) for plan in plans]
    for run in runs:
        run.result()


def assert_nothing_is_left(namespace):
    def await_none(find):
        wait_until(find, lambda leftovers: not leftovers, timeout=200)

    cluster = namespace.cluster
    await_none(lambda: [p for p in processes(cluster) if "RANKWISE_TOKEN" in p.variables])
    namespace.kubectl("delete", "tj", "--all")
    kinds = "pods,services,secrets,networkpolicies,traininghistories"
    await_none(lambda: namespace.kubectl("get", kinds, "-o=name").stdout)
    assert len(os.listdir(f"/proc/{operator_process(cluster).pid}/fd")) <= OPERATOR_DESCRIPTORS
    # The runtime's shared memory ends with its processes; a pod's /dev/shm is one of these.
    await_none(lambda: list(cluster.home.glob("nodes/*/kubelet/pods/*/volumes/*empty-dir/*")))


@pytest.mark.long
@pytest.mark.timeout(2400)
@pytest.mark.parametrize("first", range(0, COUNT, FAULTS_PER_ROUND))
def test_jobs_end_as_if_nothing_had_happened(wide_namespace, tmp_path, first):
    rng, done = random.Random(f"{SEED}/{first}"), Counter()
    (tmp_path / "store").mkdir()
    with (
        wide_namespace.cluster.inside(),
        S3Server(tmp_path / "store", STORE_ADDRESS, STORE_PORT) as store,
    ):
        jobs = start_jobs(wide_namespace, tmp_path, store)
        disturb_alone(jobs, rng, done)
        disturb_together(jobs, min(COUNT - first, FAULTS_PER_ROUND) - FAULTS_ALONE, rng, done)
        for job in jobs:
            (job.folder / "finish").touch()
        for job in jobs:
            status = job.assert_ends_unharmed()
            print(job.name, {key: status[key] for key in ("attempt", "restarts", "disruptions")})
    assert_nothing_is_left(wide_namespace)
    print(f"survived {done.total()}: {dict(done)}")
