"""Launching 8 x `true`, beside torchrun.

Time is the median from start to exit. Memory is the resident size of the launcher's own processes
while eight ranks sleep: for Rankwise the agent plus its keeper, with shared pages counted twice.
"""

import statistics
import subprocess
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2]))
from harness.launches import RANKWISE, children_of, status_kib
from harness.waiting import wait_until

FLAGS = ["--standalone", "--nproc-per-node=8", "--no-python"]
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def seconds(launcher, runs):
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        subprocess.run([*launcher, *FLAGS, "true"], check=True, **QUIET)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def mebibytes(launcher, own_processes):
    with subprocess.Popen([*launcher, *FLAGS, "cat"], stdin=subprocess.PIPE, **QUIET) as process:
        pids = wait_until(
            lambda: [process.pid, *children_of(process.pid)][:own_processes],
            lambda pids: len(children_of(pids[-1])) == 8,
        )
        return sum(status_kib(pid, "VmHWM") for pid in pids) / 1024


ours, peer = [RANKWISE, "run"], [sys.executable, "-m", "torch.distributed.run"]
our_size, peer_size = mebibytes(ours, 2), mebibytes(peer, 1)
our_time, peer_time = seconds(ours, 51), seconds(peer, 3)
print("| 8 x true | Rankwise | torchrun | Ratio | Target |")
print("|---|---|---|---|---|")
print(f"| Time | {our_time * 1e3:.1f} ms | {peer_time:.2f} s | {peer_time / our_time:.0f}x | 50x |")
print(
    f"| Memory | {our_size:.1f} MiB | {peer_size:.0f} MiB | {peer_size / our_size:.0f}x "
    "| under 10 MiB |"
)
