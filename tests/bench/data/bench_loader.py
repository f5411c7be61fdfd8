"""The loader beside torch's DataLoader with persistent workers, and beside SPDL and grain.

All shuffle and have two workers, and the consumer sums every batch on one thread. Ours seeds every
sample of a Python dataset; the others do not. A throughput is the median of five timed spells after
a warm-up, and the loaders take turns. SPDL and grain are tried briefly in each set-up of peers.py,
and the best of each goes on to the turns. Arguments choose rows by a word of their names.
"""

import contextlib
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from workloads import SEQ_LEN, Computed, Jpegs, Stored, Windows

import rankwise
import rankwise.torch

SPELL_SECONDS = 0.8


def ours(dataset, batch_size):
    return rankwise.torch.DataLoader(dataset, batch_size, True, num_workers=2, drop_last=True)


def theirs(dataset, batch_size, workers=2):
    options = {"num_workers": workers, "persistent_workers": workers > 0, "drop_last": True}
    return torch.utils.data.DataLoader(dataset, batch_size, True, **options)


def forever(loader):
    while True:
        yield from loader


def consume(batch):
    samples = batch if type(batch) is torch.Tensor else batch[0]
    samples.sum()
    return samples.shape[0]


def spell(batches):
    for _ in range(8):  # what was prefetched while the others ran
        next(batches)
    samples, count, start = 0, 0, time.perf_counter()
    # Two workers deliver in pairs.
    while (elapsed := time.perf_counter() - start) < SPELL_SECONDS or count % 2:
        samples += consume(next(batches))
        count += 1
    return samples / elapsed


def rested_spell(batches):
    rate = spell(batches)
    for _ in range(20):  # until it has refilled its queues, which would slow the next one down
        before = idle_seconds()
        time.sleep(0.1)
        if (idle_seconds() - before) / 0.1 > os.cpu_count() - 0.5:
            break
    return rate


def idle_seconds():
    with open("/proc/stat") as stat:
        return sum(map(int, stat.readline().split()[4:6])) / os.sysconf("SC_CLK_TCK")


def rates(*contenders):
    rounds = [[rested_spell(batches) for batches in contenders] for _ in range(5)]
    return [statistics.median(column) for column in zip(*rounds, strict=True)]


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def tokens():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "tokens.bin")
        np.random.default_rng(0).integers(0, 50_000, 1 << 27, np.uint16).tofile(path)
        mine, *by_workers = rates(
            forever(ours(rankwise.TokenDataset(path, SEQ_LEN, "uint16"), 8)),
            *(forever(theirs(Windows(path), 8, workers)) for workers in range(3)),
        )
    best = by_workers.index(max(by_workers))
    for name, rate in {
        "two workers": by_workers[2],
        f"its best, {best} workers": max(by_workers),
    }.items():
        row(
            f"Token windows, 8 x 2,049; torch with {name}",
            f"{mine:,.0f}",
            f"{rate:,.0f}",
            f"{mine / rate:.1f}x",
            "",
            "",
            "",
        )


def python_dataset(name, dataset, batch_size):
    from peers import PEERS

    def trial(peer):
        with contextlib.closing(PEERS[peer](dataset, batch_size)) as batches:
            return spell(batches)

    best = [max((p for p in PEERS if p.startswith(kind)), key=trial) for kind in ("SPDL", "grain")]
    contenders = [forever(make(dataset, batch_size)) for make in (ours, theirs)]
    contenders += [PEERS[peer](dataset, batch_size) for peer in best]
    mine, torchs, *others = rates(*contenders)
    for batches in contenders:
        batches.close()
    peers = (
        f"{rate:,.0f} ({peer.partition(', ')[2]})" for rate, peer in zip(others, best, strict=True)
    )
    row(
        name,
        f"{mine:,.0f}",
        f"{torchs:,.0f}",
        f"{mine / torchs:.1f}x",
        *peers,
        f"{mine / max(others):.2f}x",
    )


def later_epoch_seconds(loader):
    waits = []
    for _ in range(21):
        start = time.perf_counter()
        batches = iter(loader)
        consume(next(batches))
        waits.append(time.perf_counter() - start)
        for batch in batches:
            consume(batch)
    return statistics.median(waits[1:])


def later_epoch():
    dataset = Stored(2048, (28, 28))
    dataset.size = 2048
    kept = rankwise.torch.DataLoader(dataset, 64, True, num_workers=2, persistent_workers=True)
    torchs = later_epoch_seconds(theirs(dataset, 64))
    for name, loader in {
        "by default": ours(dataset, 64),
        "with persistent_workers=True": kept,
    }.items():
        mine = later_epoch_seconds(loader)
        row(
            f"First batch of a later epoch, {name}",
            f"{mine * 1e3:.2f} ms",
            f"{torchs * 1e3:.2f} ms",
            f"{torchs / mine:.1f}x",
            "",
            "",
            "",
        )


DATASETS = {
    "Computed small, 64 x 32 x 32 floats": (lambda: Computed((32, 32)), 64),
    "Computed large, 48 x 3 x 256 x 256": (lambda: Computed((3, 256, 256)), 48),
    "Stored small, 64 x 28 x 28": (lambda: Stored(60_000, (28, 28)), 64),
    "Stored large, 64 x 3 x 224 x 224": (lambda: Stored(512, (3, 224, 224)), 64),
    "JPEG, 16 x 3 x 224 x 224": (Jpegs, 16),
}


def is_chosen(name):
    return len(sys.argv) == 1 or any(word in name for word in sys.argv[1:])


if __name__ == "__main__":
    torch.set_num_threads(1)
    row("Samples a second", "Rankwise", "torch", "Ratio", "SPDL", "grain", "To the better")
    row(*["---"] * 7)
    if is_chosen("Token"):
        tokens()
    for name in filter(is_chosen, DATASETS):
        python_dataset(name, DATASETS[name][0](), DATASETS[name][1])
    if is_chosen("First"):
        later_epoch()
