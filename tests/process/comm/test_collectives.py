"""Runs collectives_rank.cpp and faults_rank.cpp on real ranks, on each back end."""

import re

import pytest
from harness.bare_ranks import bare_ranks
from harness.paths import BUILD
from harness.waiting import wait_until

BACKENDS = ["gloo", pytest.param("nccl", marks=pytest.mark.gpu)]


def suite(pattern):
    return [BUILD / "tests/collectives_rank", f"--gtest_filter={pattern}"]


def passed(rank):
    output = rank.finish()
    assert re.search(r"PASSED +\] [1-9]", output), output
    return output


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("count", "topology"), [(1, "data=1"), (4, "data=2,tensor=2")])
def test_every_collective(backend, count, topology, tmp_path):
    env = {"RANKWISE_TOPOLOGY": topology, "SCRATCH": tmp_path}
    with bare_ranks(suite("On/*"), count, backend, env=env) as ranks:
        for rank in ranks:
            assert ("SKIPPED" in passed(rank)) == (backend == "gloo")


def test_ranks_on_several_nodes_find_each_other():
    with bare_ranks(suite("On/*Broadcast*Host"), 3, "gloo", apart=True) as ranks:
        for rank in ranks:
            passed(rank)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_dead_peer_is_noticed_before_the_timeout(backend):
    with bare_ranks(suite("Faults.DeadPeer"), 3, backend) as ranks:
        for rank in (ranks[0], ranks[2]):
            assert "caught PeerError" in passed(rank)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("victim", [0, 2])
def test_a_peer_killed_in_mid_call_fails_the_others(backend, victim):
    with bare_ranks(suite("Faults.KilledInMidCall"), 4, backend) as ranks:
        wait_until(lambda: all("connected" in rank.output for rank in ranks))
        ranks.pop(victim).end()
        # Gloo forgets a message that was half sent, so a rank may hear only at the timeout.
        for rank in ranks:
            assert re.search("caught (Peer|Timeout)Error", passed(rank))


def test_a_rank_may_close_as_soon_as_its_call_returns():
    with bare_ranks(suite("Closing.*"), 4, "gloo") as ranks:
        for rank in ranks:
            passed(rank)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_frozen_peer_times_out(backend):
    with bare_ranks(suite("Faults.FrozenPeer"), 3, backend) as ranks:
        # The first to give up closes its connections, which the other may see first.
        outputs = passed(ranks[0]) + passed(ranks[2])
    assert re.search(r"caught TimeoutError: .*all_reduce.* timed out after 1.5 s", outputs)


def test_unequal_calls_are_named():
    with bare_ranks(suite("Faults.UnequalCalls"), 4, "gloo") as ranks:
        outputs = "".join(passed(rank) for rank in ranks)
    assert "nothing was thrown" not in outputs
    assert re.search(r"rank \d called all_reduce \(sum\) of \d0 float32, but rank \d", outputs)


def test_nccl_without_a_gpu_is_a_clear_error():
    hidden = {"CUDA_VISIBLE_DEVICES": ""}
    with bare_ranks(suite("Faults.NcclWithoutGpu"), 1, "nccl", env=hidden) as ranks:
        passed(ranks[0])


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("backend", "case"), [("gloo", "GpuMemoryOnGloo"), ("nccl", "GraphCapture")]
)
def test_what_a_back_end_cannot_do_is_refused(backend, case):
    with bare_ranks(suite(f"Faults.{case}"), 1, backend) as ranks:
        passed(ranks[0])
