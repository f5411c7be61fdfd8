"""The loader beside torch's DataLoader with persistent workers, two workers each.

Both shuffle, and the consumer sums every batch on one thread. Ours seeds every sample of a Python
dataset; torch does not. A throughput is the median of three timed spells after a warm-up, and the
loaders take turns. The copy limit is one core copying as many bytes as a batch has, from scattered
places in the dataset into one reused buffer.
"""

import itertools
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

import rankwise
import rankwise.torch

SEQ_LEN = 2048
SPELL_SECONDS = 0.8


class Windows:
    """Token windows as nanoGPT reads them."""

    def __init__(self, path):
        self.tokens = np.asarray(np.memmap(path, np.uint16, "r"))

    def __len__(self):
        return (len(self.tokens) - 1) // SEQ_LEN

    def __getitem__(self, index):
        start = index * SEQ_LEN
        return torch.from_numpy(self.tokens[start : start + SEQ_LEN + 1].astype(np.int64))


class Images:
    """`size` samples, which cycle through `stored` precomputed ones."""

    def __init__(self, size, stored, shape):
        self.size = size
        self.images = np.random.default_rng(0).random((stored, *shape), np.float32)

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        return self.images[index % len(self.images)], index % 10


def ours(dataset, batch_size):
    return rankwise.torch.DataLoader(dataset, batch_size, True, num_workers=2, drop_last=True)


def theirs(dataset, batch_size, workers=2):
    options = {"num_workers": workers, "persistent_workers": workers > 0, "drop_last": True}
    return torch.utils.data.DataLoader(dataset, batch_size, True, **options)


def read_forever(loader):
    while True:
        for batch in loader:
            samples = batch[0] if isinstance(batch, list) else batch
            samples.sum()
            yield samples.shape[0]


def copy_forever(source, batch_size, sample_bytes):
    size = batch_size * sample_bytes
    source, target = source.reshape(-1).view(np.uint8), np.empty(size, np.uint8)
    for start in itertools.cycle(np.random.randint(0, len(source) - size, 4096).tolist()):
        target[:] = source[start : start + size]
        yield batch_size


def spell(batches):
    for _ in range(8):  # what was prefetched while the others ran
        next(batches)
    samples, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < SPELL_SECONDS:
        samples += next(batches)
    return samples / elapsed


def rates(*contenders):
    for batches in contenders:
        next(batches)
    rounds = [[spell(batches) for batches in contenders] for _ in range(3)]
    return [statistics.median(column) for column in zip(*rounds, strict=True)]


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def throughput_row(work, our_rate, their_rate, limit, target):
    ratio = our_rate / their_rate
    figures = (f"{rate:,.0f}/s" for rate in (our_rate, their_rate, limit))
    row(work, *figures, f"{ratio:.1f}x", f"{target}x", "yes" if ratio >= target else "NO")


def tokens(folder):
    path = Path(folder, "tokens.bin")
    np.random.default_rng(0).integers(0, 50_000, 1 << 27, np.uint16).tofile(path)
    windows = Windows(path)
    our_rate, limit, *by_workers = rates(
        read_forever(ours(rankwise.TokenDataset(path, SEQ_LEN, "uint16"), 8)),
        copy_forever(windows.tokens, 8, (SEQ_LEN + 1) * 8),
        *(read_forever(theirs(windows, 8, workers)) for workers in range(3)),
    )
    best = by_workers.index(max(by_workers))
    throughput_row("Token windows, 8 x 2,049", our_rate, by_workers[2], limit, 30)
    throughput_row(
        f"The same, torch at its best ({best} workers)", our_rate, max(by_workers), limit, 3
    )


def images(dataset, target):
    our_rate, their_rate, limit = rates(
        read_forever(ours(dataset, 64)),
        read_forever(theirs(dataset, 64)),
        copy_forever(dataset.images, 64, dataset.images[0].nbytes),
    )
    shape = " x ".join(map(str, dataset.images.shape[1:]))
    throughput_row(f"Python dataset, 64 x {shape} floats", our_rate, their_rate, limit, target)


def later_epoch_seconds(loader):
    waits = []
    for _ in range(21):
        start = time.perf_counter()
        batches = iter(loader)
        next(batches)[0].sum()
        waits.append(time.perf_counter() - start)
        for batch in batches:
            batch[0].sum()
    return statistics.median(waits[1:])


def later_epoch():
    dataset = Images(2048, 2048, (28, 28))
    our_wait, their_wait = (later_epoch_seconds(make(dataset, 64)) for make in (ours, theirs))
    ratio = our_wait / their_wait
    figures = (f"{wait * 1e3:.2f} ms" for wait in (our_wait, their_wait))
    met = "yes" if ratio < 0.5 else "NO"
    row("First batch of a later epoch", *figures, "", f"{ratio:.2f}x", "under 0.5x", met)


if __name__ == "__main__":
    torch.set_num_threads(1)
    row("Work (samples/s)", "Rankwise", "torch", "Copy limit", "Ratio", "Target", "Met")
    row(*["---"] * 7)
    with tempfile.TemporaryDirectory() as folder:
        tokens(folder)
    images(Images(60_000, 60_000, (28, 28)), target=2)
    images(Images(60_000, 512, (3, 224, 224)), target=3)
    later_epoch()
