"""What must not grow: the loader's costs with the dataset's length, with idleness and with age.

Every loader shuffles, and has two workers and batches of 64. A time is the median of 200 runs from
making a loader to its first batch, on workers that have already started, and the two lengths take
turns. Memory is that of a new trainer process and its workers together. The last rows show that
what has to grow, with files and with samples in memory, grows no faster than they do.
"""

import os
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

import numpy as np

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


def growth_seconds_and_bytes(make):
    """To the first batch of a new dataset, and what the trainer and its workers gain by then."""
    pool = rankwise.WorkerPool(2)
    list(rankwise.DataLoader(range(2), workers=pool))
    before, start = mebibytes(pool, "VmRSS"), time.perf_counter()
    loader = rankwise.DataLoader(make(), 64, shuffle=True, workers=pool)
    next(iter(loader))
    return time.perf_counter() - start, mebibytes(pool, "VmRSS") - before


def print_growth(kind, count, folder):
    makers = {
        "token files": lambda: rankwise.TokenDataset(f"{folder}/*.bin", 128, "uint16"),
        "tar members": lambda: rankwise.TarDataset(f"{folder}/*.tar"),
        "small arrays": lambda: [np.full(16, i) for i in range(int(count))],
    }
    print(*growth_seconds_and_bytes(makers[kind]))


def growth():
    def measure(kind, count):
        with tempfile.TemporaryDirectory() as folder:
            for i in range(count if kind == "token files" else 0):
                np.arange(4096, dtype=np.uint16).tofile(f"{folder}/{i}.bin")
            with tarfile.open(f"{folder}/a.tar", "w") as tar:
                for i in range(count if kind == "tar members" else 0):
                    tar.addfile(tarfile.TarInfo(f"{i}.txt"))
            command = [sys.executable, __file__, kind, str(count), folder]
            runs = [map(float, subprocess.check_output(command).split()) for _ in range(3)]
            return map(statistics.median, zip(*runs, strict=True))

    for kind, count in {"token files": 3000, "tar members": 30_000, "small arrays": 50_000}.items():
        pairs = zip(measure(kind, 10 * count), measure(kind, count), ("s", "MiB"), strict=True)
        for large, small, unit in pairs:
            figures = (f"{value:.3f} {unit}" for value in (large, small))
            row(
                f"{10 * count:,} {kind} against {count:,}", *figures, f"{large / small:.1f}x", "10x"
            )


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
    if sys.argv[2:]:
        print_growth(*sys.argv[1:])
    elif sys.argv[1:]:
        print_peak_memory(int(sys.argv[1]))
    else:
        row("Work", "Rankwise", "Baseline", "Ratio", "Target")
        row(*["---"] * 5)
        workers = rankwise.WorkerPool(2)
        length(workers)
        age(workers)
        growth()
