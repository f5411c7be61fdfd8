"""With no storage at all, faults change no bit."""

import os
import signal
import subprocess
import sys

import pytest
from harness.api import Api
from harness.cluster_processes import ranks_of_job
from harness.host_pods import host_pod_spec, training_job
from harness.machines import apart, dead, sparing_node_0
from harness.paths import REPO
from harness.waiting import wait_until

import rankwise

TRAINER = REPO / "tests/harness/torch_trainer.py"


def undisturbed(folder, layout):
    folder.mkdir()
    (folder / "finish").touch()
    command = ["rankwise", "run", "--nproc-per-node=2", sys.executable, TRAINER, folder, layout]
    subprocess.run(command, check=True)
    return (folder / "result").read_text()


@pytest.mark.timeout(420)
@pytest.mark.parametrize("layout", ["ddp", pytest.param("fsdp", marks=pytest.mark.long)])
def test_a_killed_rank_a_deleted_pod_and_a_dead_machine(
    four_nodes, wide_namespace, tmp_path, layout
):
    def await_steps_in(attempt):
        def position():
            return (
                tuple(map(int, (tmp_path / "at").read_text().split()))
                if (tmp_path / "at").exists()
                else (-1, 0)
            )

        wait_until(position, lambda at: at >= (attempt, 10), timeout=150)

    pod = host_pod_spec(["python", TRAINER, tmp_path, layout], tmp_path, env={"OMP_NUM_THREADS": 1})
    pod |= apart({"rankwise.dev/job": "job"})
    with sparing_node_0(four_nodes):
        wide_namespace.apply(training_job("job", pod, nodes=2, restart={"preload": ["torch"]}))
        await_steps_in(0)
        os.kill(ranks_of_job(wide_namespace, "job")[1], signal.SIGKILL)
        await_steps_in(1)
        wide_namespace.kubectl("delete", "pod", "job-0-1", "--wait=false")
        await_steps_in(2)
    wait_until(lambda: wide_namespace.status("job").get("progress", {}).get("safeStep"))
    with dead(four_nodes, wide_namespace.live_pod("job", 0)["spec"]["nodeName"]):
        await_steps_in(3)
        (tmp_path / "finish").touch()
        status = wide_namespace.await_end("job")

    assert (status["phase"], status["restarts"], status["disruptions"]) == ("Succeeded", 1, 2)
    resumed = list(map(int, (tmp_path / "resumes").read_text().split()))
    assert len(resumed) == 4 and resumed == sorted(set(resumed))
    assert (tmp_path / "result").read_text() == undisturbed(tmp_path / "calm", layout)
    assert status["highestStep"] == 600 and 0 < status["goodputPercent"] < 100
    assert "savedStep" not in status["progress"]


COUNTS = """
import sys, time, numpy, rankwise
class State:
    values = numpy.ones(int(sys.argv[2]) << 20, numpy.uint8)
    def state_dict(self): return self.values
    def load_state_dict(self, values): pass
state, checkpoints = rankwise.ProcessState(), rankwise.Checkpoints(sys.argv[1])
checkpoints.track(State(), "state")
step = getattr(checkpoints.resume(), "step", 0)
print("from", step)
while True:
    state.report(step := step + 1)
    stopping = state.should_stop()
    checkpoints.snapshot(step)
    if stopping:
        sys.exit(print("stopped at", step))
    time.sleep(0.02)
"""


def counting_job(folder, mebibytes, **spec):
    return training_job(
        "job", host_pod_spec(["python", "-c", COUNTS, folder, mebibytes], folder), **spec
    )


def test_a_suspended_job_has_its_last_step_in_storage(four_nodes, wide_namespace, tmp_path):
    with Api(four_nodes).temporary_namespace() as space:
        job = space.submit(counting_job(tmp_path, 1, nodes=3))
        seen = job.await_status(progress=bool)["progress"]["step"]
        job.edit(suspend=True)
        job.await_pods()
        stored = rankwise.Checkpoints.find_latest(tmp_path).step
        assert stored >= seen and "saveCutShort" not in job.status()
        job.edit(suspend=False)
        job.await_status(progress=lambda progress: progress.get("savedStep") == stored)
        assert f"from {stored}\n" in wait_until(lambda: job.await_running(1) and job.log("job-1-0"))


def test_state_that_does_not_fit_is_an_error_and_no_oom_kill(four_nodes, wide_namespace, tmp_path):
    manifest = counting_job(tmp_path, 200, restart={"limit": 0})
    manifest["spec"]["template"]["spec"]["containers"][0]["resources"] = {
        "limits": {"memory": "500Mi"}
    }
    wide_namespace.apply(manifest)
    [failure] = wide_namespace.await_end("job")["failures"]
    assert failure["reason"] == "Error"
    assert "snapshots need 438 MiB" in failure["logTail"] and "of its 500 MiB" in failure["logTail"]
