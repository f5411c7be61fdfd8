"""From a killed rank to the next training step, on one machine, beside torchrun's own restart.

ddp_probe.py runs as two nodes of one rank each on loopback, and times itself. torchrun runs it as
one node of two ranks, which spares it a rendezvous between nodes. They take turns, and each
figure is the median of seven runs, with their range.
"""

import statistics
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2]))
from harness.launches import Launches

PROBE = [Path(__file__).with_name("ddp_probe.py"), "."]
RESTART = "--max-restarts=1"


def recovery_seconds(start):
    with Launches.temporary() as launches:
        for node in start(launches):
            node.finish()
        lines = (launches.folder / "marks").read_text().splitlines()
    marks = {name: float(time) for name, time in map(str.split, lines)}
    return marks["resumed"] - marks["killed"]


def torchrun(launches):
    command = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    # With the store that it shares between attempts by default, the restart can fail outright.
    fresh_store = {"TORCH_DISABLE_SHARE_RDZV_TCP_STORE": 1}
    return [launches.start(*command, RESTART, *PROBE, env=fresh_store)]


def rankwise(*flags):
    return lambda launches: launches.nodes(2, RESTART, *flags, *PROBE, env={"OMP_NUM_THREADS": 1})


def summary(times):
    return f"{statistics.median(times):.3f} s ({min(times):.3f} to {max(times):.3f})"


contenders = torchrun, rankwise("--preload=torch"), rankwise()
rounds = [[recovery_seconds(start) for start in contenders] for _ in range(7)]
peer, warm, cold = zip(*rounds, strict=True)
print("| Kill to next step | Rankwise | torchrun | Times faster | Target |")
print("|---|---|---|---|---|")
for name, ours, target in ("With preload", warm, 10), ("Without", cold, 1):
    ratio = statistics.median(peer) / statistics.median(ours)
    print(f"| {name} | {summary(ours)} | {summary(peer)} | {ratio:.2f} | {target} |")
