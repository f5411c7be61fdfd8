"""Snapshots that become checkpoints."""

import json
import os
import signal
import sys

import pytest
import safetensors.numpy
from harness.launches import ask_coordinator, is_alive
from harness.ranks import Ranks
from harness.s3_proxy import S3Proxy
from harness.s3_server import client_variables
from harness.snapshots import resumes, script, vault_of
from harness.waiting import wait_until

import rankwise


def latest(location):
    return rankwise.Checkpoints.find_latest(location)


def steps_in(launches):
    manifests = (launches.folder / "c").glob("*/*/_rankwise/manifest.json")
    return sorted(json.loads(path.read_text())["self"]["step"] for path in manifests)


def test_a_job_ends_with_its_last_snapshot_stored_as_a_save_would_be(launches, place):
    body = f"Trainer({str(place.location)!r}).train(7, force=True)"
    for pod in launches.pods(2, script(launches, body), processes=2):
        pod.finish()
        assert pod.report()["progress"]["safety"] == {"savedStep": 7, "safeStep": 7}

    found = latest(place.location)
    assert (found.step, found.world_size, found.source) == (7, 4, "storage")
    files = sorted(path.name for path in found.path.glob("_rankwise/*.safetensors"))
    assert files == [
        *(f"own.rank-{rank}.safetensors" for rank in range(4)),
        "shared.rank-0.safetensors",
    ]
    assert set(safetensors.numpy.load_file(found.path / "_rankwise" / files[-1])["3"]) == {
        16 * 7 + 3
    }
    launches.run(
        script(launches, f"assert Trainer({str(place.location)!r}, own=False).step == 7")
    ).finish()


def test_a_stop_stores_the_step_at_which_it_came(launches):
    pods = launches.pods(
        3, script(launches, "Trainer('c').train(2); mark(str(RANK)); Trainer('c').train(10**9)")
    )
    launches.marked("0", "1", "2")
    wait_until(lambda: int((launches.folder / "taken-0").read_text()) > 2)
    for pod in pods:
        pod.process.terminate()
    for pod in pods:
        pod.finish(143)
    assert latest(launches.folder / "c").step == int((launches.folder / "taken-0").read_text())


def test_a_job_that_fails_for_good_stores_its_last_snapshot(launches):
    body = "Trainer('c', snapshot_every=2).train(5); die()"
    for pod in launches.pods(2, "--max-restarts=0", script(launches, body)):
        pod.finish(137)
    assert steps_in(launches) == [4]


def test_a_job_that_fails_twice_from_a_snapshot_goes_back_to_its_checkpoint(launches):
    body = """
        trainer = Trainer("c", snapshot_every=1)
        if ATTEMPT == 0:
            trainer.train(2).checkpoints.flush()
            trainer.train(5)
        if ATTEMPT in (0, 1, 2):
            die()  # from outside, which says nothing of the state
        assert trainer.step != 5
    """
    output = launches.run("--max-restarts=5", script(launches, body)).finish()
    assert [found[0] for found in resumes(launches).values()][1:] == [(5, "memory")] * 4 + [
        (2, "storage")
    ]
    assert "failed twice from the snapshot of step 5" in output


def test_saves_and_snapshots_share_one_line_and_the_last_save_with_files_stays(launches):
    body = """
        trainer = Trainer("c", keep=2, snapshot_every=1)
        for step in range(trainer.step + 1, 12 if ATTEMPT else 7):
            trainer.train(step)
            if step in (1, 3):
                with trainer.checkpoints.save(step) as folder:
                    (folder / f"export-{RANK}").write_text("mine")
            else:
                trainer.checkpoints.flush()
        ATTEMPT or die()
    """
    launches.run("--nproc-per-node=2", "--max-restarts=1", script(launches, body)).finish()
    assert resumes(launches)[1] == [(6, "memory")] * 2
    assert steps_in(launches) == [3, 10, 11]


def test_a_later_save_comes_before_a_snapshot(launches):
    body = """
        trainer = Trainer("c", snapshot_every=2)
        if ATTEMPT == 0:
            with trainer.train(3).checkpoints.save(3):
                pass
            die()
    """
    launches.run("--max-restarts=1", script(launches, body)).finish()
    assert resumes(launches)[1] == [(3, "storage")]
    assert steps_in(launches) == [3]


def test_a_save_stays_the_latest_for_its_step(launches):
    body = """
        checkpoints = Trainer("c").train(2).checkpoints
        with checkpoints.save(3) as folder:
            (folder / "export").write_text("mine")
        assert not checkpoints.snapshot(3, force=True)
    """
    launches.run(script(launches, body)).finish()
    assert (latest(launches.folder / "c").path / "export").read_text() == "mine"


def test_a_vault_that_dies_after_the_last_step_fails_the_attempt(launches):
    body = "Trainer('c').train(3, force=True); mark('done'); await_marks('go')"
    node = launches.run("--max-restarts=1", script(launches, body))
    launches.marked("done")
    os.kill(vault := vault_of(node), signal.SIGKILL)
    wait_until(lambda: not is_alive(vault))
    (launches.folder / "go").touch()
    assert "ended before the last was in storage" in node.finish()
    assert steps_in(launches) == [3]


def test_without_the_agent_a_last_write_that_fails_is_no_success(launches):
    body = "kept = Trainer('c').train(2, force=True); os.rename('c', 'gone'); open('c', 'w')"
    assert "did not reach storage" in launches.start(sys.executable, script(launches, body)).finish(
        1
    )


def test_a_sweep_keeps_only_its_present_trial_in_memory(launches):
    body = """
        for trial in range(3):
            Trainer(f"trial-{trial}").train(2, force=True)
        assert [rankwise.Checkpoints.find_latest(f"trial-{t}").step for t in (0, 1)] == [2, 2]
    """
    launches.run("--nproc-per-node=2", script(launches, body)).finish()
    assert latest(launches.folder / "trial-2").step == 2


def test_without_the_agent_a_snapshot_is_a_save_in_the_background(launches):
    name = script(launches, "Trainer('c').train(4, force=True)")
    with Ranks(
        [
            sys.executable,
            "-c",
            f"import os; os.chdir({str(launches.folder)!r}); exec(open({name!r}).read())",
        ],
        launches.folder,
        2,
    ) as ranks:
        ranks.wait()
    assert steps_in(launches) == [4]


@pytest.fixture
def flaky(s3, bucket):
    with S3Proxy(s3.port) as proxy:
        yield proxy


def test_storage_that_fails_stops_no_step_and_is_named_until_it_is_back(launches, bucket, flaky):
    body = f"""
        trainer = Trainer({bucket.location!r}, snapshot_every=5, persist_seconds=0.2)
        mark("open"), await_marks("go")
        while True:
            trainer.train(trainer.step + 1), time.sleep(0.01)
    """
    launches.pod(0, 1, script(launches, body), env=client_variables(flaky.port))
    launches.marked("open")
    flaky.fault = lambda method, path: (403, "AccessDenied")
    (launches.folder / "go").touch()

    def progress():
        return ask_coordinator(launches.agent_port).get("progress", {})

    down = wait_until(
        progress, lambda now: "AccessDenied" in now.get("safety", {}).get("storageProblem", "")
    )
    wait_until(progress, lambda now: now["step"] > down["step"] + 20)
    flaky.fault = lambda method, path: None
    back = wait_until(progress, lambda now: "storageProblem" not in now["safety"])
    assert latest(bucket.location).step >= back["safety"]["savedStep"] > down["step"]


def test_a_job_whose_last_snapshot_cannot_be_stored_has_not_succeeded(launches, bucket, flaky):
    body = f"Trainer({bucket.location!r}).train(3, force=True); mark('done'); await_marks('go')"
    pod = launches.pod(
        0, 1, "--max-restarts=0", script(launches, body), env=client_variables(flaky.port)
    )
    launches.marked("done")
    flaky.fault = lambda method, path: (403, "AccessDenied")
    (launches.folder / "go").touch()
    assert "the snapshot of step 3 did not reach storage" in pod.finish(1)
    assert (pod.report()["outcome"], pod.report()["saveCutShort"]) == ("failed", 3)


def test_steps_that_are_done_twice_are_counted(launches):
    body = """
        trainer = Trainer(snapshot_every=10)
        while trainer.step < (40 if ATTEMPT else 19):
            trainer.train(trainer.step + 1), time.sleep(0.02)
        ATTEMPT or die()
    """
    pod = launches.pod(0, 1, "--max-restarts=1", script(launches, body))
    pod.finish()
    work = pod.report()["progress"]["work"]
    assert work["highestStep"] == 40
    assert 0 < work["repeated"] < work["trained"] and work["saving"] > 0


@pytest.mark.parametrize("every", [1, 10])
def test_a_slow_first_step_after_a_restart_is_not_training(launches, every):
    script = launches.script(f"""
        import rankwise
        state = rankwise.ProcessState()
        for step, _ in enumerate(rankwise.DataLoader(range(30), 1), 30 * ATTEMPT + 1):
            if step == 31:
                time.sleep(4)
            time.sleep(0.02)
            if step % {every} == 0:
                state.report(step)
        sys.exit(1 - ATTEMPT)
    """)
    pod = launches.pod(0, 1, "--max-restarts=1", script)
    pod.finish()
    work = pod.report()["progress"]["work"]
    assert work["warmingUp"] > work["trained"] > 0
