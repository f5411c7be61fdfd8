"""What the state tells a real agent."""

import os
import re
import signal
import subprocess
import time

import pytest
from harness.in_rank import await_file
from harness.paths import BUILD
from harness.ranks import results_in, script_of

import rankwise

RANK_VARIABLES = ("RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE")


def launch(function, folder, *flags):
    command = [BUILD / "bin/rankwise", "run", "--nproc-per-node=2", *flags]
    return subprocess.Popen(
        [*command, *script_of(function, folder)], stderr=subprocess.PIPE, text=True
    )


def test_slow_work_is_not_a_hang(tmp_path):
    def going_first(state, folder):
        state.report(0)
        with state.main_process_first():
            time.sleep(6.5 * state.is_main_process)

    def saving(state, folder):
        state.report(0)
        with rankwise.Checkpoints(folder / "checkpoints").save(1):
            time.sleep(6.5 * state.is_last_process)

    def only_printing_after_going_first(state, folder):
        with state.main_process_first():
            pass
        for step in range(13):
            state.print(step)
            time.sleep(0.5)

    agents = []
    for function in (going_first, saving, only_printing_after_going_first):
        (folder := tmp_path / function.__name__).mkdir()
        agents.append(launch(function, folder, "--hang-timeout=5"))
    logs = [agent.communicate(timeout=150)[1] for agent in agents]
    assert [agent.returncode for agent in agents] == [0, 0, 0], "".join(logs)


def test_the_rank_that_failed_first_is_blamed_though_it_exits_last(tmp_path):
    def rank(state, folder):
        try:
            with state.main_process_first():
                raise KeyError("vocabulary")
        except rankwise.PeerError:
            (folder / "told").touch()
            os._exit(4)
        except KeyError:
            await_file(folder / "told")
            time.sleep(0.1)
            os._exit(3)

    agent = launch(rank, tmp_path)
    log = agent.communicate(timeout=150)[1]
    assert agent.returncode == 3, log


def test_the_rank_that_never_came_is_blamed_for_a_timeout(tmp_path):
    def rank(state, folder):
        state.wait_for_everyone()
        if state.is_main_process:
            state.wait_for_everyone(timeout=0.2)
        time.sleep(1000)

    log = launch(rank, tmp_path).communicate(timeout=150)[1]
    assert re.search(r"failed: rank 1\b", log), log


def test_progress_that_the_agent_cannot_place_is_not_dropped_in_silence(tmp_path):
    script = "import rankwise; rankwise.ProcessState().report(1)"
    without_ranks = [f"--unset={name}" for name in RANK_VARIABLES]
    command = [BUILD / "bin/rankwise", "run", "--no-python", "env", *without_ranks]
    result = subprocess.run([*command, "python", "-c", script], capture_output=True, text=True)
    assert "will not see this rank's progress: RANK is not set" in result.stderr


@pytest.mark.parametrize("cause", ["at the end of the grace period", "by the stop", None])
def test_a_save_that_a_stop_cuts_short_is_named(tmp_path, cause):
    def rank(state, folder):
        cause = os.environ["CAUSE"]
        checkpoints = rankwise.Checkpoints(folder / "checkpoints")
        if cause != "by the stop":
            state.should_stop()
        with checkpoints.save(137):
            if cause != "None":
                (folder / "busy").touch()
                time.sleep(100)
        state.wait_for_everyone()
        (folder / "busy").touch()
        time.sleep(100)

    agent = launch(rank, tmp_path, "--grace-period=2", "--no-python", "env", f"CAUSE={cause}")
    try:
        await_file(tmp_path / "busy")
    finally:
        agent.send_signal(signal.SIGTERM)
    log = agent.communicate(timeout=150)[1]
    assert re.findall(r"the save of step 137 was cut short ([\w ]+)", log) == [cause] * bool(cause)


def test_a_stop_lets_all_ranks_save_the_same_step(tmp_path):
    def rank(state, folder):
        checkpoints = rankwise.Checkpoints(folder / "checkpoints")
        step = 0
        while not state.should_stop():
            step += 1
            (folder / "training").touch()
            time.sleep(0.01)
        with checkpoints.save(step):
            return step

    agent = launch(rank, tmp_path)
    try:
        await_file(tmp_path / "training")
    finally:
        agent.send_signal(signal.SIGTERM)
    agent.communicate(timeout=150)
    saved = rankwise.Checkpoints.find_latest(tmp_path / "checkpoints")
    assert results_in(tmp_path, 2) == [saved.step] * 2
