"""The native sources on one core, beside the Python that users would write for the same files.

Ours go through a shuffling loader with no workers, so its cost for each batch is included. The
files are in the page cache and larger than the processor's caches. The copy limit is NumPy copying
as many bytes as a batch holds between two buffers that stay in those caches, so no shuffled read
can reach it. Each figure is the best of five rounds.
"""

import io
import itertools
import tarfile
import tempfile
import time
from pathlib import Path

import numpy as np

import rankwise

rng = np.random.default_rng(0)


def batches_per_second(batches):
    best = 0.0
    for _ in range(5):
        count, start = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - start) < 0.4:
            count += sum(1 for _ in itertools.islice(batches, 20))
        best = max(best, count / elapsed)
    return best


def compare(work, dataset, batch_size, batch_bytes, peer_name, read_with_peer):
    loader = rankwise.DataLoader(dataset, batch_size=batch_size, shuffle=True, drop_last=True)
    indices = rng.integers(len(dataset), size=(4096, batch_size)).tolist()
    source, target = np.ones((2, batch_bytes), np.uint8)
    ours, peer, limit = (
        batch_size * batches_per_second(batches)
        for batches in (
            itertools.chain.from_iterable(itertools.repeat(loader)),
            map(read_with_peer, itertools.cycle(indices)),
            (np.copyto(target, source) for _ in itertools.count()),
        )
    )
    print(
        f"| {work} | {ours:,.0f} | {peer:,.0f} ({peer_name}) | {ours / peer:.1f}x | {limit:,.0f} |"
    )


def tokens(folder):
    rng.integers(50_000, size=2**26, dtype=np.uint16).tofile(folder / "tokens.bin")
    mapped = np.asarray(np.memmap(folder / "tokens.bin", np.uint16, "r"))
    windows = np.lib.stride_tricks.sliding_window_view(mapped, 2049)[::2048]
    dataset = rankwise.TokenDataset(folder / "tokens.bin", 2048, "uint16")
    parts = []
    for number, part in enumerate(np.split(mapped, 16)):
        part.tofile(folder / f"{number}.bin")
        parts.append(rankwise.TokenDataset(folder / f"{number}.bin", 2048, "uint16"))
    blend = rankwise.BlendedDataset(parts, range(1, 17))
    for work, ours in [
        ("Token windows, 8 x 2,049", dataset),
        ("The same from a blend of 16 files", blend),
    ]:
        compare(work, ours, 8, 8 * 2049 * 8, "NumPy", lambda rows: windows[rows].astype(np.int64))


def arrays(folder):
    np.save(folder / "images.npy", rng.random((40_000, 28, 28), np.float32))
    mapped = np.asarray(np.load(folder / "images.npy", mmap_mode="r"))
    dataset = rankwise.ArrayDataset(folder / "images.npy")
    compare(".npy rows, 64 x 28 x 28 floats", dataset, 64, 64 * 3136, "NumPy", mapped.__getitem__)


def shards(folder):
    with tarfile.open(folder / "shard.tar", "w") as archive:
        for number in range(8000):
            member = tarfile.TarInfo(f"{number}.jpg")
            member.size = 16_000
            archive.addfile(member, io.BytesIO(rng.bytes(member.size)))
    with tarfile.open(folder / "shard.tar") as archive:
        members = archive.getmembers()

        def read(rows):
            return [archive.extractfile(members[row]).read() for row in rows]

        dataset = rankwise.TarDataset(folder / "shard.tar")
        compare("Tar members, 32 x 16 kB", dataset, 32, 32 * 16_000, "tarfile", read)


print("| Work | Rankwise, samples/s | Peer | Ratio | Copy limit |\n|---|---|---|---|---|")
for case in (tokens, arrays, shards):
    with tempfile.TemporaryDirectory() as folder:
        case(Path(folder))
