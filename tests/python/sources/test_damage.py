"""Whatever happens to a file, the result is the right data or an error that names it."""

import gzip
import os
import random
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness.data_files import idx_bytes, write_llmc, write_megatron, write_tar

from rankwise import ArrayDataset, DataError, TarDataset, TokenDataset

KINDS = ["llmc.bin", "text.idx", "text.bin", "rows.npy", "rows-idx", "rows.gz", "shard.tar"]


def write_all(folder, count):
    tokens = np.arange(1, count + 1, dtype=np.uint16)
    rows = tokens.astype(np.int32).reshape(-1, 10)
    write_llmc(folder / "llmc.bin", tokens)
    write_megatron(folder / "text", tokens)
    np.save(folder / "rows.npy", rows)
    (folder / "rows-idx").write_bytes(idx_bytes(rows))
    (folder / "rows.gz").write_bytes(gzip.compress(idx_bytes(rows)))
    write_tar(folder / "shard.tar", [(f"{'é' * n}.bin", tokens.tobytes()) for n in (1, 2)])


def open_dataset(path):
    if path.name.startswith("rows"):
        return ArrayDataset(path)
    return TarDataset(path) if path.suffix == ".tar" else TokenDataset(path, 9, "uint16")


@pytest.mark.parametrize("name", KINDS)
def test_every_truncation_is_refused(tmp_path, name):
    write_all(tmp_path, 20)
    path = tmp_path / name
    # A tar file's padding after its marker holds nothing.
    size = 4096 + 512 if name == "shard.tar" else path.stat().st_size
    for length in range(size - 1, -1, -7 if size > 1000 else -1):
        os.truncate(path, length)
        with pytest.raises(DataError, match=name):
            open_dataset(path)


@pytest.mark.parametrize("name", KINDS)
def test_damaged_bytes_never_crash(tmp_path, name):
    write_all(tmp_path, 20)
    path, rng, refused = tmp_path / name, random.Random(0), 0
    original = path.read_bytes()
    for _ in range(300):
        data = bytearray(original)
        for _ in range(rng.randint(1, 3)):
            data[rng.randrange(min(len(data), rng.choice([16, 1600])))] = rng.choice(
                b"\0\1\x80\xff 9("
            )
        path.write_bytes(data + bytes(rng.random() < 0.1))
        try:
            assert len(list(open_dataset(path))) > 0
        except DataError as error:
            assert str(tmp_path) in str(error)
            refused += 1
    assert refused > 0


@pytest.mark.parametrize("name", ["llmc.bin", "text.bin", "rows.npy", "rows-idx", "shard.tar"])
@pytest.mark.parametrize("keep", [0, 0.5, "all but a few bytes"])
def test_truncation_while_mapped(tmp_path, name, keep):
    write_all(tmp_path, 10_000)
    path = tmp_path / name
    dataset = open_dataset(path)
    dataset[-1]
    size = len(path.read_bytes().rstrip(b"\0"))
    # Losing part of the last page raises no signal: the mapping just reads as zeros.
    os.truncate(path, size - 3 if isinstance(keep, str) else int(size * keep))

    def read_last(_):
        with pytest.raises(DataError, match=f"{name}: was truncated or overwritten while in use"):
            dataset[-1]

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(read_last, range(8)))


def test_truncation_is_named_after_a_framework_has_reset_every_signal(tmp_path):
    write_all(tmp_path, 10_000)
    open_dataset(tmp_path / "rows.npy")
    signal.signal(signal.SIGBUS, signal.SIG_DFL)
    dataset = open_dataset(tmp_path / "llmc.bin")
    os.truncate(tmp_path / "llmc.bin", 0)
    with pytest.raises(DataError, match="was truncated"):
        dataset[0]


def test_a_file_that_is_replaced_or_removed_stays_readable(tmp_path):
    write_all(tmp_path, 100)
    dataset = open_dataset(tmp_path / "llmc.bin")
    os.replace(tmp_path / "rows.npy", tmp_path / "llmc.bin")
    assert dataset[0].tolist() == list(range(1, 11))


PROGRAM = """
import faulthandler, mmap, os, resource, sys, rankwise
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
path, when = sys.argv[1:]
if when == "before":
    faulthandler.enable()
dataset = rankwise.TokenDataset(path, 9)
if when == "after":
    faulthandler.enable()
foreign = mmap.mmap(os.open(path, os.O_RDWR), 0)
os.truncate(path, 0)
try:
    dataset[0]
except rankwise.DataError:
    print("refused", flush=True)
foreign[0]
"""


@pytest.mark.parametrize("faulthandler", ["never", "before", "after"])
def test_other_bus_errors_still_end_the_process(tmp_path, faulthandler):
    write_all(tmp_path, 100)
    command = [sys.executable, "-c", PROGRAM, tmp_path / "llmc.bin", faulthandler]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (result.stdout, result.returncode) == ("refused\n", -signal.SIGBUS)
    assert ("Bus error" in result.stderr) == (faulthandler != "never")


def test_a_file_that_is_written_anew_in_place_is_noticed(tmp_path):
    path = tmp_path / "rows.npy"
    np.save(path, np.arange(10_000))
    dataset = ArrayDataset(path)
    np.save(path, np.concatenate([np.arange(9_999)[::-1], [9_999]]))
    with pytest.raises(DataError, match=r"rows\.npy: was truncated or overwritten"):
        for index in range(1000):
            dataset[index]
