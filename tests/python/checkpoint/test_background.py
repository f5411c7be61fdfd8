"""Saves that wait for a write in the background."""

import os
import re
import signal
import sys
import time
from pathlib import Path

import pytest
from harness.c_libraries import build_library
from harness.in_rank import await_file, raises
from harness.ranks import Ranks, run_ranks, script_of

import rankwise


def test_it_counts_when_every_rank_is_done_while_training_goes_on(tmp_path, place):
    def rank(state, folder, location):
        from concurrent.futures import Future

        def latest():
            return rankwise.Checkpoints.find_latest(location)

        checkpoints = rankwise.Checkpoints(location, keep=1)
        with checkpoints.save(1) as path:
            (path / f"part-{state.rank}").write_text("1")
        written = Future()
        with checkpoints.save(2) as path:
            if state.rank == 1:
                checkpoints.commit_after(written)
            else:
                (path / "part-0").write_text("2")
        assert state.all_gather(latest().step) == [1, 1] and checkpoints.latest.step == 1
        if state.rank == 1:
            (path / "part-1").write_text("2")
            written.set_result(None)
        while not all(state.all_gather(checkpoints.latest.step == 2)):
            time.sleep(0.01)
        parts = [(latest().path / f"part-{rank}").read_text() for rank in range(2)]

        failed = Future()
        with checkpoints.save(3):
            if state.rank == 1:
                checkpoints.commit_after(failed)
        failed.set_exception(OSError("quota"))
        with raises(rankwise.Error, "OSError: quota"):
            checkpoints.flush()
        assert latest().step == 2
        with checkpoints.save(3) as path:
            (path / f"part-{state.rank}").write_text("3")
        return parts

    assert run_ranks(rank, tmp_path, 2, place.location, nodes=2) == [["2", "2"]] * 2
    assert {name.split("/")[1] for name in place.files()} == {"3", "owner"}


@pytest.mark.parametrize("failing", [1, 2])
def test_every_rank_learns_whose_write_failed_and_why_however_slow_the_disk(tmp_path, failing):
    def rank(state, folder):
        from concurrent.futures import Future

        checkpoints, failed = rankwise.Checkpoints(folder / "checkpoints"), Future()
        with checkpoints.save(1):
            if state.rank > 0:
                checkpoints.commit_after(failed)
        failed.set_exception(OSError("quota"))
        with raises(rankwise.Error) as caught:
            checkpoints.flush()
        return f"{type(caught.error).__name__}: {caught.error}"

    disk = build_library(Path(__file__).with_name("late_receipts.c"), tmp_path / "late.so")
    errors = run_ranks(rank, tmp_path, 1 + failing, env={"LD_PRELOAD": disk})
    assert all("OSError: quota" in error for error in errors), errors
    assert re.match("PeerError: rank [12] failed in", errors[0]), errors
    assert any(error.startswith("Error: the write") for error in errors[1:]), errors


def test_async_save_counts_when_the_script_just_ends(tmp_path):
    def rank(state, folder):
        import torch
        import torch.distributed.checkpoint as dcp

        class SlowDisk(dcp.FileSystemWriter):
            def write_data(self, *arguments):
                await_file(folder / "ending")
                return super().write_data(*arguments)

        rankwise.torch.init_process_group()
        checkpoints = rankwise.Checkpoints(folder / "checkpoints")
        weights = {"w": torch.zeros(4)}
        if saved := checkpoints.resume():
            dcp.load(weights, checkpoint_id=saved.path)
            return weights["w"].tolist()
        with checkpoints.save(1) as path:
            checkpoints.commit_after(
                dcp.async_save({"w": torch.ones(4)}, storage_writer=SlowDisk(path))
            )
        (folder / "ending").touch()

    run_ranks(rank, tmp_path, 2)
    assert run_ranks(rank, tmp_path, 2) == [[1] * 4] * 2


def test_a_future_that_is_never_done_neither_counts_nor_blocks_the_exit(tmp_path):
    def rank(state, folder):
        from concurrent.futures import Future

        checkpoints = rankwise.Checkpoints(folder / "checkpoints")
        sys.forgotten = Future()
        with checkpoints.save(1):
            if state.rank == 1:
                checkpoints.commit_after(sys.forgotten)

    with Ranks(script_of(rank, tmp_path), tmp_path, 2) as ranks:
        assert all(
            "the save of step 1 does not count" in output for output in ranks.wait().outputs()
        )
    assert rankwise.Checkpoints.find_latest(tmp_path / "checkpoints") is None


def test_flush_learns_of_a_rank_that_died(tmp_path):
    def rank(state, folder):
        from concurrent.futures import Future

        checkpoints = rankwise.Checkpoints(folder / "checkpoints")
        never = Future()
        with checkpoints.save(1):
            checkpoints.commit_after(never)
        if state.rank == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        with raises(rankwise.PeerError, "rank 1 has exited"):
            checkpoints.flush()

    with Ranks(script_of(rank, tmp_path), tmp_path, 2) as ranks:
        ranks.wait([0, -9])
