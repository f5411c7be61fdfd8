"""What must not grow: the loader's costs with the dataset's length, with idleness and with age.

Every loader shuffles, and has two workers and batches of 64. A time is the median of 200 runs from
making a loader to its first batch, on workers that have already started, and the two lengths take
turns. Memory is that of a new trainer process and its workers together.
"""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import rankwise

SMALL, LARGE = 10**6, 10**9


def first_batch_seconds(pool, size, resume):
    start = time.perf_counter()
    loader = rankwise.DataLoader(range(size), 64, shuffle=True, workers=pool)
    if resume:
        loader.load_state_dict({**loader.state_dict(), "samples": size // 2})
    next(iter(loader))
    return time.perf_counter() - start


def mebibytes(pool, field):
    lines = (
        line
        for pid in (os.getpid(), *pool.pids)
        for line in Path(f"/proc/{pid}/status").read_text().splitlines()
    )
    return sum(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def print_peak_memory(size):
    pool = rankwise.WorkerPool(2)
    list(rankwise.DataLoader(range(2), workers=pool))  # until both workers have started
    for resume in (False, True):
        first_batch_seconds(pool, size, resume)
    print(mebibytes(pool, "VmHWM"))


def cpu_seconds(pool):
    threads = (task for pid in pool.pids for task in Path(f"/proc/{pid}/task").iterdir())
    return sum(int((task / "schedstat").read_text().split()[0]) for task in threads) / 1e9


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def compare(work, ours, baseline, unit):
    row(work, f"{ours:.2f} {unit}", f"{baseline:.2f} {unit}", f"{ours / baseline:.2f}x", "1x")


def length(pool):
    for work, resume in (("First batch", False), ("Resume at the middle", True)):
        runs = [[first_batch_seconds(pool, n, resume) for n in (LARGE, SMALL)] for _ in range(200)]
        large, small = (statistics.median(column) * 1e3 for column in zip(*runs, strict=True))
        compare(f"{work}: 10^9 samples against 10^6", large, small, "ms")
    large, small = (
        float(subprocess.check_output([sys.executable, __file__, str(size)]))
        for size in (LARGE, SMALL)
    )
    compare("Peak memory of both: 10^9 samples against 10^6", large, small, "MiB")


def age(pool):
    loader = rankwise.DataLoader(range(200), 64, shuffle=True, workers=pool)

    def memory_after(epochs):
        for _ in range(epochs):
            for _ in loader:
                pass
        return mebibytes(pool, "VmRSS")

    young = memory_after(500)
    compare("Memory: after 10,000 epochs against 500", memory_after(9500), young, "MiB")
    time.sleep(0.5)
    before = cpu_seconds(pool) + time.process_time() - time.thread_time()
    time.sleep(2)
    used = cpu_seconds(pool) + time.process_time() - time.thread_time() - before
    row("CPU of an idle loader in 2 s", f"{max(used, 0) * 1e3:.2f} ms", "", "", "0")


if __name__ == "__main__":
    if sys.argv[1:]:
        print_peak_memory(int(sys.argv[1]))
    else:
        row("Work", "Rankwise", "Baseline", "Ratio", "Target")
        row(*["---"] * 5)
        workers = rankwise.WorkerPool(2)
        length(workers)
        age(workers)
