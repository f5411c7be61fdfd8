"""Checkpoints in real pods: the folders that are refused, whose a directory is, and a late save."""

import contextlib
import tempfile
from pathlib import Path

import pytest
from harness.api import Api
from harness.host_pods import host_pod_spec, training_job
from harness.side_by_side import side_by_side
from harness.waiting import wait_until

import rankwise

ONE_MORE_STEP = """
import sys, rankwise
checkpoints = rankwise.Checkpoints(sys.argv[1], ephemeral=len(sys.argv) > 2)
saved = checkpoints.resume()
with checkpoints.save(saved.step + 1 if saved else 1) as folder:
    (folder / "model").write_text("weights")
"""

SLOW_SAVE = """
import sys, time, rankwise
state, checkpoints = rankwise.ProcessState(), rankwise.Checkpoints(sys.argv[1])
state.should_stop()
with checkpoints.save(1):
    pass
while not state.should_stop():
    time.sleep(0.1)
with checkpoints.save(7):
    time.sleep(600)
"""


@pytest.fixture(scope="module")
def setting(cluster, tmp_path_factory):
    api, base = Api(cluster), tmp_path_factory.mktemp("volumes")

    @contextlib.contextmanager
    def namespace_with_volume():
        space = api.new_namespace()
        space.volume = Path(tempfile.mkdtemp(dir=base))
        try:
            yield space
        finally:
            space.remove()

    return namespace_with_volume


def submit(space, name, script, *arguments):
    pod = host_pod_spec(["python", "-c", script, *arguments], space.volume)
    pod["volumes"].append({"name": "scratch", "emptyDir": {}})
    pod["containers"][0]["volumeMounts"].append({"name": "scratch", "mountPath": "/scratch"})
    pod["terminationGracePeriodSeconds"] = 4
    return space.submit(training_job(name, pod, restart={"limit": 0}))


def last_words(job):
    status = job.await_end()
    assert status["phase"] == "Failed"
    return status["failures"][-1]["logTail"]


def latest_step(space):
    found = rankwise.Checkpoints.find_latest(space.volume)
    return found and found.step


@side_by_side
def test_a_folder_that_dies_with_the_pod_needs_to_be_asked_for(space):
    bare = submit(space, "bare", ONE_MORE_STEP, "checkpoints")
    scratch = submit(space, "scratch", ONE_MORE_STEP, "/scratch/run")
    asked = submit(space, "asked", ONE_MORE_STEP, "/scratch/run", "ephemeral")
    assert "the container's own file system" in last_words(bare)
    assert "the ephemeral volume at /scratch" in last_words(scratch)
    assert asked.await_end()["phase"] == "Succeeded"


@side_by_side
def test_a_directory_belongs_to_a_namespace_and_a_name(space):
    assert submit(space, "owner", ONE_MORE_STEP, space.volume).await_end()["phase"] == "Succeeded"
    refusal = last_words(submit(space, "other", ONE_MORE_STEP, space.volume))
    assert f"belongs to the TrainingJob {space.name}/owner" in refusal

    space.kubectl("delete", "tj/owner", "--cascade=foreground")
    assert submit(space, "owner", ONE_MORE_STEP, space.volume).await_end()["phase"] == "Succeeded"
    assert latest_step(space) == 2


@side_by_side
def test_a_save_that_outlasts_the_grace_period_shows_in_status(space):
    job = submit(space, "slow", SLOW_SAVE, space.volume)
    wait_until(lambda: latest_step(space), timeout=150)
    job.edit(suspend=True)
    assert job.await_status(saveCutShort=bool)["saveCutShort"]["step"] == 7
    assert "step 7" in wait_until(lambda: job.events().get("SaveCutShort"))[0]
    assert latest_step(space) == 1
