"""The example, on the real files."""

import gzip
import re
import signal
import struct
import subprocess

import pytest
from harness.backend_ranks import BackendRanks
from harness.paths import BUILD
from harness.waiting import wait_until

PROGRAM = BUILD / "bin/fashion-mnist"
BACKENDS = ["gloo", pytest.param("nccl", marks=pytest.mark.gpu)]


def train(folder, count, backend, *flags):
    with BackendRanks([PROGRAM, *flags], folder, count, backend) as ranks:
        return ranks.wait().outputs()[0]


def result(output, count):
    found = re.search(
        rf"test accuracy (\S+)% on 10000 samples; weights (\w+) identical on {count} ranks", output
    )
    assert found, output
    return float(found[1]), found[2]


@pytest.mark.parametrize("backend", BACKENDS)
def test_four_ranks_learn(backend, tmp_path):
    output = train(tmp_path, 4, backend)
    assert f"4 ranks ({backend}" in output
    assert result(output, 4)[0] >= 85


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_killed_and_then_stopped_run_is_the_same_run(backend, tmp_path):
    expected = result(train(tmp_path, 2, backend, "--epochs=2"), 2)
    flags = ["--epochs=2", "--checkpoint-every=40", "--checkpoint-dir", tmp_path / "saved"]

    with BackendRanks([PROGRAM, *flags], tmp_path, 2, backend) as ranks:
        wait_until(ranks.outputs, lambda outputs: "step 50/" in outputs[0])
    # Leaving the block killed both ranks.
    with BackendRanks([PROGRAM, *flags], tmp_path, 2, backend) as ranks:
        wait_until(ranks.outputs, lambda outputs: outputs[0].count(" loss ") >= 2)
        ranks.processes[1].send_signal(signal.SIGTERM)
        output = ranks.wait().outputs()[0]
    stopped = re.search(r"(?s)resumed at.*stopped at step (\d+)", output)

    output = train(tmp_path, 2, backend, *flags)
    assert f"resumed at step {stopped[1]} from {tmp_path}" in output
    assert result(output, 2) == expected


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--epochs", "0"], "--epochs needs a positive number"),
        (["--epoch", "1"], "unknown flag '--epoch'"),
        (["--data", "/nonexistent"], "/nonexistent/train-images-idx3-ubyte.gz"),
    ],
)
def test_bad_flags_are_named(flags, cause):
    run = subprocess.run([PROGRAM, *flags], capture_output=True, text=True)
    assert run.returncode == 1
    assert cause in run.stderr


@pytest.mark.parametrize(("side", "label", "cause"), [(27, 0, "28 x 28"), (28, 10, "above 9")])
def test_other_data_is_refused(side, label, cause, tmp_path):
    images = struct.pack(">4I", 0x803, 1, side, side) + bytes(side * side)
    labels = struct.pack(">2IB", 0x801, 1, label)
    for split in ("train", "t10k"):
        (tmp_path / f"{split}-images-idx3-ubyte.gz").write_bytes(gzip.compress(images))
        (tmp_path / f"{split}-labels-idx1-ubyte.gz").write_bytes(gzip.compress(labels))
    run = subprocess.run([PROGRAM, "--data", tmp_path], capture_output=True, text=True)
    assert run.returncode == 1
    assert cause in run.stderr
