import json
import os
import random
import signal
import subprocess
import time

import pytest
from harness.in_rank import await_file, raises
from harness.ranks import Ranks, results_in, run_ranks, script_of

import rankwise


def train(state, folder, die_in_save=None, last_step=8):
    """Each step records its samples and a draw from every generator."""
    import numpy as np

    rankwise.set_seed(3)
    rankwise.seed_per_rank()
    loader = rankwise.DataLoader(range(48), batch_size=12 // state.world_size, shuffle=True)
    checkpoints = rankwise.Checkpoints(folder / "checkpoints", keep=2)
    checkpoints.track(loader)
    history = []
    if saved := checkpoints.resume():
        if saved.world_size == state.world_size:
            history = json.loads((saved.path / f"{state.rank}.json").read_text())
        last_step -= saved.step - len(history)
    while True:
        for batch in loader:
            with rankwise.rng_state("local_seed"):
                local = random.random()
            history.append([batch.tolist(), random.random(), np.random.rand(), local])
            with checkpoints.save(len(history)) as path:
                (path / f"{state.rank}.json").write_text(json.dumps(history))
                if (state.rank, len(history)) == die_in_save:
                    os.kill(os.getpid(), signal.SIGKILL)
            if len(history) == last_step:
                return history


def test_a_job_killed_in_its_saves_is_the_same_run(tmp_path):
    (calm := tmp_path / "calm").mkdir()
    # The second kill leaves the checkpoint taken after an epoch's last batch.
    for victim, step, codes in [(1, 3, [1, -9]), (0, 5, [-9, 1])]:
        with Ranks(script_of(train, tmp_path, (victim, step)), tmp_path, 2) as ranks:
            assert f"rank {victim} has exited" in ranks.wait(codes).outputs()[1 - victim]
        assert rankwise.Checkpoints.find_latest(tmp_path / "checkpoints").step == step - 1
    assert run_ranks(train, tmp_path, 2) == run_ranks(train, calm, 2)
    root = tmp_path / "checkpoints"
    assert sorted(root.glob("*/*")) == [root / "2/7", root / "2/8"]


def test_a_resized_job_sees_each_sample_once_with_fresh_generators(tmp_path):
    steps = [step for rank in run_ranks(train, tmp_path, 3, None, 1) for step in rank]
    steps += [step for rank in run_ranks(train, tmp_path, 2, None, 4) for step in rank]
    assert sorted(sample for step in steps for sample in step[0]) == list(range(48))
    draws = [draw for step in steps for draw in step[1:]]
    assert len(set(draws)) == len(draws)


def test_one_ranks_error_fails_the_save_everywhere_and_the_next_one_works(tmp_path):
    def rank(state, folder):
        checkpoints = rankwise.Checkpoints(folder / "checkpoints")
        expected = (OSError, "quota") if state.rank == 1 else (rankwise.PeerError, "rank 1 failed")
        with raises(*expected), checkpoints.save(1) as path:
            (path / f"old-{state.rank}").touch()
            if state.rank == 1:
                raise OSError("quota")
        assert checkpoints.latest is None
        with raises(rankwise.Error, "step 1 ", "step 2 "), checkpoints.save(1 + state.rank):
            pass
        with checkpoints.save(1) as path:
            (path / f"new-{state.rank}").write_text(str(state.all_gather(state.rank)))
        return sorted(os.listdir(checkpoints.latest.path))

    assert run_ranks(rank, tmp_path, 2) == [["_rankwise", "new-0", "new-1"]] * 2


def test_a_save_waits_past_the_timeout_for_a_rank_that_still_writes(tmp_path):
    def rank(state, folder):
        checkpoints = rankwise.Checkpoints(folder / "checkpoints")
        with checkpoints.save(1) as path:
            state.set_timeout(2)
            if state.is_main_process:
                (folder / "written").touch()
            else:
                await_file(folder / "written")
                time.sleep(2.5)
                assert rankwise.Checkpoints.find_latest(folder / "checkpoints") is None
                (path / "slow").touch()
        return (checkpoints.latest.path / "slow").exists()

    assert run_ranks(rank, tmp_path, 2, nodes=2) == [True, True]


def test_nodes_without_shared_storage_are_told_so_at_the_start(tmp_path):
    def rank(state, folder):
        state.wait_for_everyone()
        if state.rank == 1:
            state.set_timeout(1.5)
        with raises(rankwise.Error, "node 1 does not see it", "storage that all nodes share"):
            rankwise.Checkpoints(folder / f"disk-{state.node_rank}")

    run_ranks(rank, tmp_path, 2, nodes=2)


def test_a_full_disk_leaves_the_previous_checkpoint(tmp_path):
    def alone(state, folder):
        checkpoints = rankwise.Checkpoints(folder / "disk", keep=1)
        with checkpoints.save(1) as path:
            (path / "model").write_text("first")
        # The disk fills inside the user's block, and then just after it.
        with raises(OSError, "No space"), checkpoints.save(2) as path:
            (path / "model").write_bytes(bytes(2 << 20))
        with raises(rankwise.Error, "No space"), checkpoints.save(3) as path, raises(OSError):
            (path / "model").write_bytes(bytes(2 << 20))
        kept = (rankwise.Checkpoints.find_latest(folder / "disk").path / "model").read_text()
        with checkpoints.save(4) as path:
            (path / "model").write_bytes(bytes(1 << 19))
        return [kept, os.listdir(path.parent)]

    (disk := tmp_path / "disk").mkdir()
    mount = 'mount -t tmpfs -o size=1m none "$0" && exec "$@"'
    on_small_disk = ["unshare", "--mount", "sh", "-c", mount, disk]
    if subprocess.run([*on_small_disk, "true"], capture_output=True).returncode != 0:
        pytest.skip("a private mount needs root")
    subprocess.run([*on_small_disk, *script_of(alone, tmp_path)], check=True, timeout=150)
    assert results_in(tmp_path, 1) == [["first", ["4"]]]


@pytest.mark.parametrize("kind", ["object", "array", "not UTF-8"])
def test_what_cannot_be_tracked_is_refused(tmp_path, kind):
    import numpy as np

    weights = {"object": object(), "array": np.zeros(3), "not UTF-8": "\udce9"}[kind]

    class Opaque:
        def state_dict(self):
            return {"weights": weights}

        def load_state_dict(self, state):
            raise AssertionError("nothing was saved")

    checkpoints = rankwise.Checkpoints(tmp_path)
    with pytest.raises(TypeError, match="needs state_dict"):
        checkpoints.track([])
    checkpoints.track(Opaque())
    with pytest.raises(ValueError, match="cannot be stored as JSON"), checkpoints.save(1):
        pass
    assert checkpoints.resume() is None
