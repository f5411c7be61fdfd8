import json
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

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
    assert sorted(root.glob("[0-9]/*")) == [root / "2/7", root / "2/8"]


def test_a_resized_job_sees_each_sample_once_with_fresh_generators(tmp_path):
    steps = [step for rank in run_ranks(train, tmp_path, 3, None, 1) for step in rank]
    steps += [step for rank in run_ranks(train, tmp_path, 2, None, 4) for step in rank]
    assert sorted(sample for step in steps for sample in step[0]) == list(range(48))
    draws = [draw for step in steps for draw in step[1:]]
    assert len(set(draws)) == len(draws)


def test_every_rank_sees_all_files_of_a_save_to_a_bucket(tmp_path, bucket):
    (tmp_path / "location").write_text(bucket.location)

    def rank(state, folder):
        location = (folder / "location").read_text()
        checkpoints = rankwise.Checkpoints(location)
        with checkpoints.save(1) as path:
            (path / f"of-{state.rank}").touch()
        saved, found = checkpoints.latest, rankwise.Checkpoints(location).resume()
        return [sorted(file.name for file in one.path.glob("of-*")) for one in (saved, found)]

    assert run_ranks(rank, tmp_path, 2) == [[["of-0", "of-1"]] * 2] * 2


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


def test_nodes_share_a_bucket_and_nothing_else(tmp_path, bucket):
    def rank(state, folder, location):
        (own := folder / f"node-{state.node_rank}").mkdir(exist_ok=True)
        os.environ["TMPDIR"] = str(own)
        checkpoints = rankwise.Checkpoints(location)
        with checkpoints.save(1) as path:
            (path / f"part-{state.rank}").write_text(str(state.rank))
            (path / "config").write_text("the same everywhere")
            if state.is_main_process:
                (path / "empty").mkdir()
                (path / "first").symlink_to("part-0")
        with raises(rankwise.Error, "several nodes wrote config"), checkpoints.save(2) as path:
            (path / "config").write_text(f"of node {state.node_rank}")
        saved = rankwise.Checkpoints(location).resume()
        assert (saved.source, saved.location) == ("storage", f"{location}/0/1")
        assert saved.path.is_relative_to(own) and (saved.path / "empty").is_dir()
        return [(saved.path / name).read_text() for name in ("first", "part-1", "part-3")]

    assert run_ranks(rank, tmp_path, 4, bucket.location, nodes=2) == [["0", "1", "3"]] * 4
    assert list(tmp_path.glob("node-*/*/*")) == []


def test_a_loss_that_one_rank_reports_protects_the_checkpoint_before_it(tmp_path):
    def rank(state, folder):
        checkpoints = rankwise.Checkpoints(folder / "checkpoints", keep=1)
        for step in range(1, 41):
            if state.is_last_process:
                state.report(step, loss=1 if step < 25 else float("inf"))
            if step % 10 == 0:
                with checkpoints.save(step):
                    pass

    run_ranks(rank, tmp_path, 2)
    assert sorted(os.listdir(tmp_path / "checkpoints/0")) == ["20", "40"]


def test_a_save_in_finally_after_a_failed_load_does_not_count(tmp_path):
    with rankwise.Checkpoints(tmp_path).save(3000) as path:
        (path / "model").write_text("trained")
    checkpoints = rankwise.Checkpoints(tmp_path)
    with pytest.raises(rankwise.Error, match="may not even have loaded") as refusal:
        try:
            step = checkpoints.resume().step
            raise KeyError("a renamed layer")
        finally:
            with checkpoints.save(step) as path:
                (path / "model").write_text("untrained")
    assert isinstance(refusal.value.__context__, KeyError)
    assert (rankwise.Checkpoints.find_latest(tmp_path).path / "model").read_text() == "trained"


def test_a_file_that_a_child_still_writes_fails_the_save(tmp_path):
    checkpoints = rankwise.Checkpoints(tmp_path)
    with (
        pytest.raises(rankwise.Error, match="model open for writing"),
        checkpoints.save(1) as path,
        (path / "model").open("w") as file,
    ):
        child = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=file)
    child.communicate()
    assert checkpoints.latest is None


def test_a_forked_child_that_exits_leaves_the_directory_to_its_parent(tmp_path):
    def alone(state, folder):
        checkpoints = rankwise.Checkpoints(folder / "checkpoints")
        with checkpoints.save(1):
            pass
        if (child := os.fork()) == 0:
            sys.exit()
        assert os.waitpid(child, 0)[1] == 0
        return (folder / "checkpoints/_rankwise/owner/0.alive").read_text()

    assert "ended" not in run_ranks(alone, tmp_path, 1)[0]
    assert "ended" in (tmp_path / "checkpoints/_rankwise/owner/0.alive").read_text()


def test_bad_arguments_are_named(tmp_path):
    checkpoints = rankwise.Checkpoints(tmp_path)
    with pytest.raises(rankwise.ConfigError, match=r"from 0 to 2\^63 - 1"), checkpoints.save(2**63):
        pass
    with checkpoints.save(2**63 - 1):
        pass
    assert rankwise.Checkpoints.find_latest(tmp_path).step == 2**63 - 1
    with pytest.raises(TypeError, match="needs state_dict"):
        checkpoints.track([])
    with pytest.raises(TypeError, match="takes a future"):
        checkpoints.commit_after(None)


def test_a_bucket_without_boto3_names_the_extra(tmp_path):
    def alone(state, folder):
        sys.modules["boto3"] = None
        with raises(rankwise.ConfigError, "rankwise[s3]"):
            rankwise.Checkpoints(Path("s3://bucket/run"))

    run_ranks(alone, tmp_path, 1)
