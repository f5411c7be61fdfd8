"""The agent's memory and descriptors over 1,000 restarts of two ranks, cold and warm.

One rank fails at once in every attempt. The job pauses in attempts 100 and 1,000, where the agent
and the processes that start ranks for it are measured.
"""

import os
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2]))
from harness.launches import Launches, children_of, status_kib

RANK = """
    print("some output")
    if ATTEMPT in (100, 1000):
        mark(f"paused{ATTEMPT}-{RANK}")
        await_marks(f"measured{ATTEMPT}")
    os._exit(RANK if ATTEMPT < 1000 else 0)
"""
# Starting Python a thousand times would take most of the run.
COLD = """case $RANKWISE_ATTEMPT in 100 | 1000) exec "$@" ;; esac; echo some output; exit $RANK"""
FLAGS = ["--nproc-per-node=2", "--max-restarts=1000", "--max-backoff=0"]


def measure(launches, agent, attempt):
    ranks = launches.marked(f"paused{attempt}-0", f"paused{attempt}-1")
    [keeper] = children_of(agent)
    pids = {agent, keeper, *children_of(keeper)} - set(ranks)
    kib = sum(status_kib(pid, "VmRSS") for pid in pids)
    descriptors = sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in pids)
    (launches.folder / f"measured{attempt}").touch()
    return f"{kib / 1024:.2f} MiB, {descriptors} descriptors"


print("| Ranks | After 100 restarts | After 1,000 | Target |")
print("|---|---|---|---|")
for name, prefix in ("Cold", ["sh", "-c", COLD, "sh"]), ("Warm", ["--preload=json"]):
    with Launches.temporary() as launches:
        node = launches.run(*FLAGS, *prefix, sys.executable, "-S", launches.script(RANK))
        early, late = (measure(launches, node.pid, attempt) for attempt in (100, 1000))
        node.finish()
    print(f"| {name} | {early} | {late} | flat |")
