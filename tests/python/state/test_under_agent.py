"""What the state tells a real agent."""

import os
import signal
import subprocess
import time

from harness.in_rank import await_file
from harness.paths import BUILD
from harness.ranks import results_in, script_of

import rankwise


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
