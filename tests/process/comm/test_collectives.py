"""Runs collectives_rank.cpp and faults_rank.cpp on real ranks, on each back end."""

import re

import pytest
from harness.backend_ranks import BackendRanks
from harness.paths import BUILD
from harness.waiting import wait_until

BACKENDS = ["gloo", pytest.param("nccl", marks=pytest.mark.gpu)]


@pytest.fixture
def start(tmp_path):
    def start(pattern, count, backend, nodes=1, **env):
        command = [BUILD / "tests/collectives_rank", f"--gtest_filter={pattern}"]
        return BackendRanks(command, tmp_path, count, backend, nodes, {"SCRATCH": tmp_path, **env})

    return start


def passed(ranks, but=None):
    """The outputs of all ranks but one, which must each have run a test and passed."""
    outputs = [ranks.finish(rank) for rank in range(len(ranks.processes)) if rank != but]
    assert all(re.search(r"PASSED +\] [1-9]", output) for output in outputs), outputs
    return outputs


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("count", "topology"), [(1, "data=1"), (4, "data=2,tensor=2")])
def test_every_collective(start, backend, count, topology):
    with start("On/*", count, backend, RANKWISE_TOPOLOGY=topology) as ranks:
        assert ("SKIPPED" in passed(ranks)[0]) == (backend == "gloo")


@pytest.mark.parametrize("count", [3, 6])
def test_odd_sizes_on_several_nodes(start, count):
    with start("On/*Host-*HalfPrecision*:*ManyCalls*", count, "gloo", nodes=3) as ranks:
        passed(ranks)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_dead_peer_is_noticed_before_the_timeout(start, backend):
    with start("Faults.DeadPeer", 3, backend) as ranks:
        assert all("caught PeerError" in output for output in passed(ranks, but=1))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("victim", [0, 2])
def test_a_peer_killed_in_mid_call_fails_the_others(start, backend, victim):
    with start("Faults.KilledInMidCall", 4, backend) as ranks:
        wait_until(ranks.outputs, lambda outputs: all("connected" in text for text in outputs))
        ranks.processes[victim].kill()
        # Gloo forgets a message that was half sent, so a rank may hear only at the timeout.
        for output in passed(ranks, but=victim):
            assert re.search("caught (Peer|Timeout)Error", output)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_frozen_peer_times_out(start, backend):
    with start("Faults.FrozenPeer", 3, backend) as ranks:
        # The first to give up closes its connections, which the other may see first.
        outputs = "".join(passed(ranks, but=1))
    assert re.search(r"caught TimeoutError: .*all_reduce.* timed out after 1.5 s", outputs)


def test_a_rank_may_close_as_soon_as_its_call_returns(start):
    with start("Closing.*", 4, "gloo") as ranks:
        passed(ranks)


def test_unequal_calls_are_named(start):
    with start("Faults.UnequalCalls", 4, "gloo") as ranks:
        outputs = "".join(passed(ranks))
    assert "nothing was thrown" not in outputs
    assert re.search(r"rank \d called all_reduce \(sum\) of \d0 float32, but rank \d", outputs)


def test_nccl_without_a_gpu_is_a_clear_error(start):
    with start("Faults.NcclWithoutGpu", 1, "nccl", CUDA_VISIBLE_DEVICES="") as ranks:
        passed(ranks)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("backend", "case"), [("gloo", "GpuMemoryOnGloo"), ("nccl", "GraphCapture")]
)
def test_what_a_back_end_cannot_do_is_refused(start, backend, case):
    with start(f"Faults.{case}", 1, backend) as ranks:
        passed(ranks)
