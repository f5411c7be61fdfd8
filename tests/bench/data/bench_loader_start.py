"""What a restart under `--preload torch,rankwise` costs the loader, beside torch's forked workers.

A script builds a loader with two workers and takes one batch, which is timed; takes 50 more; reads
each worker's private memory; and fails, so that the agent restarts it. Figures are medians of five
restarts. The first attempt, in which our template does its imports, is given apart.
"""

import json
import os
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path

RESTARTS = 5


def private_bytes(pid):
    text = Path(f"/proc/{pid}/smaps_rollup").read_text()
    return 1024 * sum(map(int, re.findall(r"Private_\w+: +(\d+)", text)))


def attempt(kind):
    import torch
    from workloads import Computed

    import rankwise.torch

    make = rankwise.torch.DataLoader if kind == "ours" else torch.utils.data.DataLoader
    start = time.perf_counter()
    loader = make(Computed((32, 32)), 64, True, num_workers=2)
    batches = iter(loader)
    next(batches)
    seconds = time.perf_counter() - start
    for _ in range(50):
        next(batches)
    pids = loader.worker_pids if kind == "ours" else [worker.pid for worker in batches._workers]
    print(json.dumps([seconds, max(map(private_bytes, pids))]), flush=True)
    os._exit(int(os.environ["RANKWISE_ATTEMPT"]) < RESTARTS)


def measure(kind):
    command = ["rankwise", "run", "--preload=torch,rankwise", f"--max-restarts={RESTARTS}"]
    output = subprocess.run([*command, __file__, kind], capture_output=True, text=True, check=True)
    first, *later = map(json.loads, re.findall(r"\[[\d.]+, \d+\]", output.stdout))
    return first[0], *map(statistics.median, zip(*later, strict=True))


if len(sys.argv) > 1:
    attempt(sys.argv[1])
else:
    print("| Work | Rankwise | torch | Ratio | Target |\n|---|---|---|---|---|")
    rows = [
        ("First batch of the first attempt", 1e3, "ms", ""),
        ("First batch after a restart", 1e3, "ms", "at most 2"),
        ("A worker's private memory", 1e-6, "MB", "at most 3"),
    ]
    for (name, scale, unit, target), ours, torchs in zip(
        rows, measure("ours"), measure("torch"), strict=True
    ):
        figures = (f"{value * scale:,.1f} {unit}" for value in (ours, torchs))
        print("|", " | ".join([name, *figures, f"{ours / torchs:.2f}", target]), "|")
