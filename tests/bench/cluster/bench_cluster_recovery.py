"""Start and recovery of a stock DDP script on a real cluster, beside an Indexed Job with torchrun.

Two pods of one rank run ddp_probe.py, whose rank 1 kills itself once. The times come from the
script's own marks. Each figure is the median of ROUNDS runs, and the contenders take turns.
The peer has a headless Service that publishes not-ready addresses, and `--max-restarts 3`.
"""

import os
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2]))

from harness.cluster import Cluster, Namespace
from harness.host_pods import host_pod_spec, training_job
from harness.indexed_job import torchrun_job
from harness.paths import REPO
from harness.waiting import wait_until

PROBE = REPO / "tests/bench/recovery/ddp_probe.py"
ROUNDS = int(os.environ.get("ROUNDS", 3))


def rankwise_job(folder, **restart):
    pod = host_pod_spec(["python", PROBE, folder], folder, with_runtime=False)
    return [training_job("probe", pod, nodes=2, restart=restart)]


CONTENDERS = {
    "peer": lambda folder: torchrun_job(2, ["--nnodes=2", "--max-restarts=3"], PROBE, folder),
    "cold": rankwise_job,
    "warm": lambda folder: rankwise_job(folder, preload=["torch"]),
}


def measure(cluster, make_objects, last_mark):
    """Seconds from apply to the first step, and from the kill to the next."""
    with tempfile.TemporaryDirectory() as folder, Namespace.temporary(cluster) as namespace:
        file = Path(folder, "marks")
        file.touch()
        applied = time.time()
        namespace.apply(*make_objects(folder))
        text = wait_until(file.read_text, lambda text: last_mark in text, timeout=150)
        namespace.kubectl("delete", "tj,jobs", "--all", "--cascade=foreground")
    marks = {name: float(moment) for name, moment in map(str.split, text.splitlines())}
    return marks["first_step"] - applied, marks.get("resumed", 0) - marks.get("killed", 0)


def medians(last_mark, **variables):
    cluster = Cluster(f"bench-{os.getpid()}", **variables)
    runs = defaultdict(list)
    try:
        cluster.script("cluster", "up")
        cluster.script("deploy", "operator")
        for _ in range(ROUNDS):
            for name, make_objects in CONTENDERS.items():
                runs[name].append(measure(cluster, make_objects, last_mark))
    finally:
        cluster.script("cluster", "down")
    return [{n: statistics.median(r[i] for r in runs[n]) for n in runs} for i in (0, 1)]


def row(work, seconds, name, target):
    ours, peer = seconds[name], seconds["peer"]
    print(f"| {work} | {ours:.2f} s | {peer:.2f} s | {ours / peer:.3f} | {target} |", flush=True)


print("| Work | Rankwise | Indexed Job with torchrun | Ratio | Target |\n|---|---|---|---|---|")
start, recovery = medians("resumed")
row("Kill to next step, with preload", recovery, "warm", "0.1")
row("Kill to next step, without", recovery, "cold", "1")
row("Apply to first step", start, "cold", "0.8")
row("Apply to first step, with preload", start, "warm", "0.8")
start, _ = medians("first_step", RANKWISE_CLUSTER_DNS="cache 30")
row("Apply to first step, DNS caching", start, "cold", "0.8")
row("Apply to first step, DNS caching, with preload", start, "warm", "0.8")
