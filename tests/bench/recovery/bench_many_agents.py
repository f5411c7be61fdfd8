"""Restarting 32 and 256 agents on loopback, each with one trivial rank, and replacing one of them.

The time runs from SIGKILL to one rank, or to one agent whose place a spare gets at once, until
every rank of the next attempt has written to a pipe. It is the median of five jobs. All agents
share this machine's cores, which real nodes would not.
"""

import os
import signal
import statistics
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2]))
from harness.launches import Launches
from harness.members import Members

RANK = ["sh", "-c", "echo $$; exec sleep 600"]


def kill_a_rank(members, pids):
    os.kill(pids[-1], signal.SIGKILL)


def replace_an_agent(members, pids):
    members.agents[1].process.kill()
    members.hand_over([0], term=2, replaced={1: len(pids)})


def seconds_after(fault, count):
    reader, writer = os.pipe()
    with Launches.temporary() as launches, open(reader) as started:
        members = Members(launches, count, "--max-restarts=1", *RANK, stdout=writer)
        pids = [int(started.readline().split()[-1]) for _ in range(count)]
        members.await_spare(members.add())
        os.close(writer)
        time.sleep(0.3)
        start = time.perf_counter()
        fault(members, pids)
        assert not set(pids) & {int(started.readline().split()[-1]) for _ in pids}
        return time.perf_counter() - start


print("| Fault | Agents | Time | Per agent | Growth from 32 |")
print("|---|---|---|---|---|")
for name, fault in {"Rank killed": kill_a_rank, "Agent replaced": replace_an_agent}.items():
    times = {n: statistics.median(seconds_after(fault, n) for _ in range(5)) for n in (32, 256)}
    for count, seconds in times.items():
        figures = f"{seconds * 1e3:.0f} ms | {seconds / count * 1e3:.2f} ms"
        print(f"| {name} | {count} | {figures} | {seconds / times[32]:.1f}x |")
