"""Snapshots that outlive their ranks and their pods, with no storage."""

import json
import os
import random
import re
import socket
import struct
import subprocess
import sys

import pytest
from harness.launches import is_alive
from harness.members import Members
from harness.snapshots import bytes_held, resumes, script, slots_of, vault_of
from harness.waiting import wait_until

ARRAY_BYTES = 200_000
HOLDS_AT_5 = """
    kept = Trainer(snapshot_every=1).train(5)
    state.wait_for_everyone(), mark(f"{ATTEMPT}-{RANK}"), linger()
"""


def start_members(launches, nodes, body, *flags, **options):
    members = Members(launches, nodes, *flags, script(launches, body), **options)
    members.hand_over([0], term=1)
    return members


def test_killed_ranks_go_on_from_memory_and_nothing_is_left(launches):
    body = """
        trainer = Trainer(snapshot_every=3)
        assert trainer.saved is None or trainer.saved.path is None
        trainer.train(10 * (ATTEMPT + 1))
        die() if ATTEMPT < 2 else (mark(f"done-{RANK}"), await_marks("go"))
    """
    node = launches.run("--nproc-per-node=2", "--max-restarts=2", script(launches, body))
    launches.marked("done-0", "done-1")
    vault = vault_of(node)
    (launches.folder / "go").touch()
    assert "resuming from the snapshot of step 9 in this node's memory, which took" in node.finish()
    assert resumes(launches) == {
        0: [(0, "None")] * 2,
        1: [(9, "memory")] * 2,
        2: [(18, "memory")] * 2,
    }
    assert not is_alive(vault)


@pytest.mark.parametrize("processes", [1, 2])
def test_a_replacement_gets_its_state_from_a_peer_and_replicas_are_held_once(launches, processes):
    members = start_members(launches, 3, HOLDS_AT_5, processes=processes)
    launches.marked(*(f"0-{rank}" for rank in range(3 * processes)))
    # Twice: the four shared arrays, each rank's two, and those of a peer's ranks.
    expected = 2 * (4 + 2 * 2 * processes) * ARRAY_BYTES
    for agent in members.agents:
        wait_until(lambda agent=agent: bytes_held(vault_of(agent)) == expected)

    members.agents[0].process.kill()
    members.hand_over([1, 2, members.add()], term=2, replaced={0: 3}, coordinator=1)

    launches.marked(*(f"1-{rank}" for rank in range(3 * processes)))
    [(step, _), *_] = found = resumes(launches)[1]
    assert step in (4, 5)
    assert found == [(step, "peer")] * processes + [(step, "memory")] * 2 * processes


def test_the_inquiry_into_a_hang_leaves_the_vault_running(launches):
    body = "Trainer(snapshot_every=1).train(3); ATTEMPT or linger()"
    launches.run("--max-restarts=1", "--hang-timeout=5", script(launches, body)).finish()
    assert resumes(launches)[1] == [(3, "memory")]


def test_replicas_that_differ_each_get_their_own_back(launches):
    body = "Trainer(shared_base=1000 * RANK, snapshot_every=1).train(3); ATTEMPT or die()"
    launches.run("--nproc-per-node=3", "--max-restarts=1", script(launches, body)).finish()
    assert resumes(launches)[1] == [(3, "memory")] * 3


def test_a_rank_that_cannot_copy_fails_that_snapshot_everywhere_and_the_next_one_holds(launches):
    body = """
        import torch
        from unittest import mock
        model = torch.nn.ParameterList(torch.full([5000], float(i)) for i in range(4))
        checkpoints = rankwise.Checkpoints(None, snapshot_every=1)
        checkpoints.track(model, "model")
        if saved := checkpoints.resume():
            sys.exit(print("resumed", saved.step, [p.mean().item() for p in model]))
        with mock.patch.object(torch.Tensor, "cpu", [torch.Tensor.cpu, None][RANK]):
            try:
                checkpoints.snapshot(1)
            except (TypeError, rankwise.Error) as error:
                print("refused:", error)
        model[3].data.add_(4)
        checkpoints.snapshot(2)
        die()
    """
    node = launches.run("--nproc-per-node=2", "--max-restarts=1", script(launches, body))
    output = node.finish()
    assert len(re.findall("refused: .*not callable", output)) == 2
    assert output.count("resumed 2 [0.0, 1.0, 2.0, 7.0]") == 2


def test_a_corrupt_piece_is_named_and_its_copy_is_used(launches):
    members = start_members(launches, 2, HOLDS_AT_5, "--max-restarts=1")
    victim, _ = launches.marked("0-0", "0-1")
    wait_until(lambda: len(slots_of(vault_of(members.agents[1]))) == 4)
    for slot in slots_of(vault_of(members.agents[0])):
        with slot.open("r+b") as memory:
            memory.write(b"rot")

    os.kill(victim, 9)

    launches.marked("1-0", "1-1")
    assert 'of "own" does not match its checksum' in members.agents[0].output()
    assert resumes(launches)[1][0] in [(4, "peer"), (5, "peer")]


def test_with_one_copy_a_corrupt_snapshot_gives_way_to_the_one_before(launches):
    node = launches.run("--max-restarts=1", script(launches, HOLDS_AT_5))
    [rank] = launches.marked("0-0")
    own_at_5 = struct.pack("<i", 10_000_000 + 16 * 5)
    [slot] = [s for s in slots_of(vault_of(node)) if s.read_bytes().startswith(own_at_5)]
    with slot.open("r+b") as memory:
        memory.write(b"rot")
    os.kill(rank, 9)
    launches.marked("1-0")
    assert resumes(launches)[1] == [(4, "memory")]


def test_none_is_taken_while_a_loss_is_not_finite(launches):
    body = """
        Trainer(snapshot_every=1).train(3).train(6, True, float("nan") if RANK == 1 else 1.0)
        ATTEMPT or die()
    """
    output = launches.run("--nproc-per-node=2", "--max-restarts=1", script(launches, body)).finish()
    assert resumes(launches)[1] == [(3, "memory")] * 2
    assert "no snapshot is taken while the reported loss is not finite" in output


def test_every_rank_decides_alike_and_the_last_step_is_always_taken(launches):
    body = """
        checkpoints, taken = Trainer(size=1_000_000).checkpoints, []
        for step in range(1, 301):
            time.sleep(0.001 * RANK)
            state.report(step, 300)
            if checkpoints.snapshot(step, force=step == 150 and RANK == 1):
                taken.append(step)
        assert state.all_gather(taken) == [taken] * 2
        assert {1, 150, 300} <= set(taken) and len(taken) < 100, taken
    """
    launches.run("--nproc-per-node=2", script(launches, body)).finish()


def test_the_vault_takes_no_request_without_its_secret(launches):
    node = launches.run(script(launches, HOLDS_AT_5))
    launches.marked("0-0")
    listing = subprocess.run(["ss", "-Hltnp"], capture_output=True, text=True, check=True).stdout
    [line] = [line for line in listing.splitlines() if f"pid={vault_of(node)}," in line]
    with socket.create_connection(("127.0.0.1", int(line.split()[3].rpartition(":")[2]))) as link:
        for message in ({"secret": ""}, {"request": "list", "body": {}}):
            link.sendall(struct.pack("<I", len(text := json.dumps(message).encode())) + text)
        assert b"another job's vault" in link.recv(1000)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ("Checkpoints(None)", "need Rankwise's agent"),
        ("Checkpoints('c', snapshot_every=0)", "snapshot_every must be at least 1"),
        ("Checkpoints('c', persist_seconds=float('nan'))", "persist_seconds must be 0 or more"),
    ],
)
def test_bad_options_are_named(launches, call, cause):
    assert cause in launches.start(
        sys.executable, "-c", f"import rankwise; rankwise.{call}"
    ).finish(1)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("with Trainer().checkpoints.save(1): pass", "save needs a directory"),
        ("both = Trainer(), Trainer()", "only one Checkpoints with no directory"),
        ("a, b = Trainer('c').train(1), Trainer('c'); a.train(2)", "track everything in one"),
        ("try: 1 / 0\nfinally: Trainer().train(1, force=True)", "the step may be half done"),
    ],
)
def test_slips_are_named(launches, body, cause):
    assert cause in launches.run(script(launches, body)).finish(1)


KILLS = int(os.environ.get("SNAPSHOT_KILLS", 40))


@pytest.mark.timeout(900)
@pytest.mark.parametrize("directory", [None, "checkpoints"])
def test_kills_at_random_moments_always_leave_a_whole_state(launches, directory):
    """The ranks spend nearly all their time in snapshots, transfers and writes."""
    body = f"""
        trainer = Trainer({directory!r}, size=400_000, snapshot_every=1, persist_seconds=0)
        mark(f"{{ATTEMPT}}-{{RANK}}")
        trainer.train(10**5)
    """
    members = start_members(
        launches, 2, body, "--max-restarts=9999", "--preload=numpy", processes=2
    )
    rng, seats, coordinator, attempt, highest = random.Random(1), [0, 1], 0, 0, 0

    def taken():
        files = [launches.folder / f"taken-{rank}" for rank in range(4)]
        return min(int(file.read_text()) if file.exists() else 0 for file in files)

    for term in range(2, KILLS + 2):
        ranks = launches.marked(*(f"{attempt}-{rank}" for rank in range(4)))
        [step] = {step for step, _ in resumes(launches)[attempt]}
        # While one is written, that one is kept in place of the last.
        assert step >= (min(highest, 1) if directory else highest - 1)
        goal = taken() + 3
        highest = wait_until(taken, lambda now, goal=goal: now >= goal)
        if rng.random() < 0.75:
            os.kill(rng.choice(ranks), 9)
        else:
            lost = rng.randrange(2)
            members.agents[seats[lost]].process.kill()
            seats[lost], coordinator = (
                members.add(),
                seats[1 - lost] if seats[lost] == coordinator else coordinator,
            )
            replaced = {rank: member for rank, member in enumerate(seats) if member != rank}
            members.hand_over([coordinator, *seats], term, replaced, coordinator=coordinator)
        attempt = wait_until(
            lambda: max(resumes(launches)), lambda now, before=attempt: now > before
        )
    assert not any("torn" in agent.output() for agent in members.agents)
    assert attempt == KILLS
