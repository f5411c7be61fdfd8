"""`helm upgrade` from the last release, under its jobs, which keep its runtime in their image."""

import os
import signal
import subprocess

import pytest
from harness import release
from harness.cluster import Cluster, Namespace
from harness.cluster_processes import ranks_of_job
from harness.paths import REPO
from harness.plugin import rankwise, shell_job
from harness.toy_job import ToyJob
from harness.waiting import wait_until


@pytest.fixture
def old_cluster():
    if (
        check := subprocess.run([REPO / "scripts/cluster", "check"], capture_output=True)
    ).returncode:
        pytest.skip(check.stderr.decode())
    cluster = Cluster(f"upgrade-{os.getpid()}")
    try:
        cluster.script("cluster", "up")
        deploy = [release.source() / "scripts/deploy", "operator"]
        subprocess.run(deploy, env=cluster.env | release.variables(), check=True)
        yield cluster
    finally:
        cluster.script("cluster", "down")


def kill_a_rank(job):
    run = job.await_save().run
    os.kill(wait_until(lambda: ranks_of_job(job.namespace, job.name).get(1)), signal.SIGKILL)
    job.await_save(after_run=run)


def pods_of(job):
    return {pod["metadata"]["uid"] for pod in job.namespace.pods(job.name)}


@pytest.mark.timeout(1800)
def test_an_upgrade_loses_no_job_and_the_old_runtime_works_under_the_new_agent(
    old_cluster, tmp_path
):
    with Namespace.temporary(old_cluster) as space:
        spec = {
            "nodes": 2,
            "restart": {"limit": 9, "hangTimeoutSeconds": 60},
            "runtime": release.build(),
        }
        kept, renewed = (ToyJob(space, tmp_path / name, **spec) for name in ("kept", "renewed"))
        space.apply(shell_job("failed", "echo no luck; exit 3", restart={"limit": 0}))
        space.apply(shell_job("done", "true"), shell_job("held", "true", suspend=True))
        for name in ("failed", "done"):
            wait_until(lambda name=name: space.status(name).get("set", {}).get("state") == "Ended")
        kill_a_rank(kept)
        renewed.await_save()
        wait_until(lambda: kept.status().get("restarts") == 1)
        at_rest = {name: space.get("tj", name) for name in ("failed", "done", "held")}
        pods = pods_of(kept)

        old_cluster.script("deploy", "operator", "--reset-then-reuse-values")

        kill_a_rank(kept)
        wait_until(lambda: kept.status()["restarts"] == 2)  # which the new operator has heard
        assert pods_of(kept) == pods
        for name, before in at_rest.items():
            after = space.get("tj", name)
            assert (
                after["status"] == before["status"]
                and after["metadata"]["uid"] == before["metadata"]["uid"]
            )
        assert "no luck" in rankwise(space, "status", "failed").stdout
        assert "no luck" in rankwise(space, "report", "failed", "--output=-").stdout
        rankwise(space, "resume", "held")
        rankwise(space, "wait", "held")

        # A set of the old release is replaced whole, by pods with the new agent.
        space.kubectl("delete", "pod", "renewed-0-1")
        wait_until(renewed.status, lambda status: status["set"].get("roster", {}).get("taken"))
        step = renewed.status().get("progress", {}).get("step", 0)
        wait_until(renewed.status, lambda status: status.get("progress", {}).get("step", 0) > step)
        kill_a_rank(renewed)
        run = renewed.latest().run
        space.kubectl("delete", "pod", "renewed-1-0")
        renewed.await_save(after_run=run)

        for job, counts in ((kept, (2, 0, 0)), (renewed, (1, 2, 1))):
            status = job.finish_unharmed()
            assert (status["restarts"], status["disruptions"], status["set"]["number"]) == counts
