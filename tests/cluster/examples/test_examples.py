"""The examples' own manifests on a real cluster, undisturbed and under faults."""

import os
import re
import signal

import pytest
from harness.cluster_processes import ranks_of_job
from harness.examples import EXAMPLES, RESULT, cpp_job, finish, manifest, pytorch_job
from harness.host_pods import host_pod_spec
from harness.waiting import wait_until

import rankwise


def rank_after_a_save(namespace, name, checkpoints, run, rank):
    """The pid of `rank`, once that run or a later one has saved."""
    wait_until(lambda: rankwise.Checkpoints.find_latest(checkpoints), lambda c: c and c.run >= run)
    return ranks_of_job(namespace, name)[rank]


def test_a_stock_ddp_script_trains_one_model_on_four_ranks(namespace):
    job = manifest("pytorch-ddp")
    command = ["python", EXAMPLES / "pytorch-ddp/train.py"]
    job["spec"]["template"]["spec"] = host_pod_spec(command, with_runtime=False)
    namespace.apply(job)

    namespace.kubectl("wait", "--for=condition=Complete", "tj/pytorch-ddp", "--timeout=150s")

    results = re.findall(rf"rank (\d) of 4: {RESULT}", namespace.logs("pytorch-ddp"))
    ranks, accuracies, weights = zip(*sorted(results), strict=True)
    assert ranks == ("0", "1", "2", "3")
    assert len(set(weights)) == 1
    assert float(accuracies[0]) > 75


@pytest.mark.timeout(420)
@pytest.mark.parametrize("make_job", [cpp_job, pytest.param(pytorch_job, marks=pytest.mark.long)])
def test_a_kill_an_eviction_and_a_freeze_change_no_bit(namespace, tmp_path, make_job):
    calm = make_job(namespace.cluster, tmp_path / "calm")
    namespace.apply(calm)
    status, accuracy, expected = finish(namespace, calm["metadata"]["name"])
    assert status.get("restarts", 0) == 0
    assert accuracy >= 85

    checkpoints = tmp_path / "disturbed"
    job = make_job(namespace.cluster, checkpoints)
    job["metadata"]["name"] = name = "disturbed"
    job["spec"]["restart"]["hangTimeoutSeconds"] = 15
    job["spec"]["template"]["spec"]["containers"][0]["command"] += ["--checkpoint-every", "25"]
    namespace.apply(job)

    def next_run():
        return rankwise.Checkpoints.find_latest(checkpoints).run + 1

    os.kill(rank_after_a_save(namespace, name, checkpoints, 0, rank=3), signal.SIGKILL)
    rank_after_a_save(namespace, name, checkpoints, next_run(), rank=0)
    after_eviction = next_run()
    namespace.evict(namespace.live_pod(name, 1))
    os.kill(rank_after_a_save(namespace, name, checkpoints, after_eviction, rank=2), signal.SIGSTOP)

    status, _, weights = finish(namespace, name)
    assert weights == expected
    assert (status["restarts"], status["disruptions"]) == (2, 1)
    assert [(f["rank"], f["reason"]) for f in status["failures"]] == [(3, "Signal"), (2, "Hang")]
