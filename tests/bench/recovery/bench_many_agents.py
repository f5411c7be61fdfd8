"""Restarting 32 and 256 agents on loopback, each with one trivial rank.

The time runs from SIGKILL to one rank until every rank of the next attempt has written to a pipe.
It is the median of five jobs. All agents share this machine's cores, which real nodes would not.
"""

import os
import signal
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2]))
from harness.launches import Launches

RANK = ["sh", "-c", "echo $$; exec sleep 600"]


def restart_seconds(count):
    reader, writer = os.pipe()
    with (
        tempfile.TemporaryDirectory() as folder,
        Launches(Path(folder)) as launches,
        open(reader) as started,
    ):
        nodes = launches.nodes(count, "--max-restarts=1", *RANK, stdout=writer)
        os.close(writer)
        pids = [int(started.readline()) for _ in nodes]
        time.sleep(0.3)
        start = time.perf_counter()
        os.kill(pids[-1], signal.SIGKILL)
        assert not set(pids) & {int(started.readline()) for _ in nodes}
        elapsed = time.perf_counter() - start
        nodes[0].process.terminate()
        for node in nodes:
            node.finish(128 + signal.SIGTERM)
        return elapsed


times = {count: statistics.median(restart_seconds(count) for _ in range(5)) for count in (32, 256)}
print("| Agents | Restart | Per agent | Growth from 32 |")
print("|---|---|---|---|")
for count, seconds in times.items():
    per_agent = seconds / count * 1e3
    print(f"| {count} | {seconds * 1e3:.0f} ms | {per_agent:.2f} ms | {seconds / times[32]:.1f}x |")
