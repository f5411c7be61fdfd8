"""Snapshots of a transformer with AdamW (315 MB), on the CPU.

The first rows are medians of nine, on one rank with one thread. A plain copy goes into tensors that
exist, as the resumes do. `dcp.async_save` has a stager that it reuses. DLRover is measured if it
can be imported: `pip install --no-deps dlrover`. A resume includes finding and checking the
snapshot.

The pace and the kills use stateful_probe.py, as two nodes of one rank with torch preloaded. Time
lost is the time inside `snapshot`, of the rank that arrives last, and the CPU time of both vaults
over the two cores, after the first 40 steps. A kill comes after each of KILL_STEPS, and counts
until the first step that had not been done. torchrun runs both ranks on one node.
"""

import statistics
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2]))
from harness.launches import Launches, cpu_seconds, status_kib
from harness.members import Members
from harness.snapshots import bytes_held, vault_of
from harness.waiting import wait_until

RANKS, PROBE = (
    Path(__file__).with_name(name) for name in ("snapshot_ranks.py", "stateful_probe.py")
)
KILL_STEPS = (22, 26, 30, 34, 38)


def from_a_peer():
    with Launches.temporary() as launches:
        members = Members(launches, 2, RANKS, "from_a_peer")
        members.hand_over([0], term=1)
        wait_until(members.agents[1].output, lambda output: "holding" in output)
        members.agents[1].process.kill()
        members.hand_over([0, members.add()], term=2, replaced={1: 2})
        return members.agents[0].figures()


def steps_of(launches, rank=0):
    path = launches.folder / f"steps-{rank}"
    return (
        [tuple(map(float, line.split())) for line in path.read_text().splitlines()]
        if path.exists()
        else []
    )


def start_probe(launches, steps, mode):
    return launches.nodes(
        2,
        "--max-restarts=1",
        "--preload=torch",
        PROBE,
        ".",
        steps,
        mode,
        env={"OMP_NUM_THREADS": 1},
    )


def share_lost():
    with Launches.temporary() as launches:
        nodes = start_probe(launches, 10**6, "snapshots")

        def vault_seconds_at(step):
            wait_until(lambda: len(steps_of(launches)) >= step, timeout=600)
            return sum(cpu_seconds(vault_of(node)) for node in nodes)

        before, after = vault_seconds_at(40), vault_seconds_at(240)
        steps, others = (steps_of(launches, rank)[40:239] for rank in (0, 1))
    blocked = [min(step[2], other[2]) for step, other in zip(steps, others, strict=True)]
    elapsed = steps[-1][0] - steps[0][0]
    return (sum(blocked) + (after - before) / 2) / elapsed, elapsed / sum(
        seconds > 0.01 for seconds in blocked
    )


def seconds_after_a_kill(start):
    """In all, and until the first step of any kind."""
    times = []
    for step in KILL_STEPS:
        with Launches.temporary() as launches:
            (launches.folder / "kill").write_text(str(step))
            for node in start(launches, step + 1):
                node.finish()
            killed = float((launches.folder / "killed").read_text())
            after = [moment - killed for moment, _, _ in steps_of(launches) if moment > killed]
            times.append((after[-1], after[0]))
    return map(statistics.mean, zip(*times, strict=True))


def torchrun(launches, steps):
    command = [
        "torchrun",
        "--standalone",
        "--nproc-per-node=2",
        "--max-restarts=1",
        PROBE,
        ".",
        steps,
        "saves",
    ]
    return [launches.start(*command, env={"TORCH_DISABLE_SHARE_RDZV_TCP_STORE": 1})]


def memory(copies, *counts):
    """In MB, after each count: the slots, and the rest of the vault."""
    with Launches.temporary() as launches:
        node = launches.run(RANKS, "held", copies, *counts)
        for count in counts:
            wait_until(node.output, lambda output, count=count: f"holding {count}\n" in output, 600)
            yield bytes_held(vault_of(node)) / 1e6, status_kib(vault_of(node), "RssAnon") / 1e3


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


row("Work", "Rankwise", "Beside", "Ratio", "Target")
print("|---|---|---|---|---|")
with Launches.temporary() as started:
    ms = started.run(RANKS, "blocking").figures() | from_a_peer()
for work, ours, name, peer, target in [
    ("A snapshot blocks", "snapshot", "A plain copy", "copy", "1.3"),
    ("The same", "snapshot", "`dcp.async_save`", "dcp", ""),
    ("The same", "snapshot", "DLRover", "dlrover", ""),
    ("Resume from memory", "resume", "A plain copy", "copy", "1.5"),
    ("Resume from a peer", "peer", "A plain transfer", "transfer", "1.5"),
]:
    beside = (
        (f"{name}: {ms[peer]:.0f} ms", f"{ms[ours] / ms[peer]:.2f}")
        if ms[peer]
        else (f"{name}: not installed", "")
    )
    row(work, f"{ms[ours]:.0f} ms", *beside, target)
share, interval = share_lost()
row("Time lost at the default pace", f"{share:.1%}, with one every {interval:.1f} s", "", "", "3%")
ours, restart = seconds_after_a_kill(
    lambda launches, steps: start_probe(launches, steps, "snapshots")
)
for name, start, target in [
    ("A save every 20 steps", lambda launches, steps: start_probe(launches, steps, "saves"), "3x"),
    ("torchrun with such saves", torchrun, "5x"),
]:
    peer, _ = seconds_after_a_kill(start)
    row(
        "Kill to the first new step",
        f"{ours:.2f} s",
        f"{name}: {peer:.2f} s",
        f"{peer / ours:.1f}x",
        target,
    )
row("Of that, until the first step of any kind", f"{restart:.2f} s", "", "", "")
for copies in (1, 10):
    [(slots, rest)] = memory(copies, 4)
    row(
        f"Memory for {315 * copies} MB",
        f"{slots:.0f} MB, and {rest:.0f} MB more",
        "",
        "",
        "twice the state",
    )
(_, early), (_, late) = memory(0, 1000, 10_000)
row("The vault after 1,000 and 10,000 snapshots", f"{early:.1f} and {late:.1f} MB", "", "", "flat")
