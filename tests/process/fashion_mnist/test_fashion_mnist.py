"""The example, on the real files."""

import re
import signal
import subprocess

import pytest
from harness.bare_ranks import bare_ranks
from harness.paths import BUILD
from harness.waiting import wait_until

PROGRAM = BUILD / "bin/fashion-mnist"
BACKENDS = ["gloo", pytest.param("nccl", marks=pytest.mark.gpu)]


def train(count, backend, *flags):
    with bare_ranks([PROGRAM, *flags], count, backend) as ranks:
        return "".join(rank.finish() for rank in ranks)


def result(output, count):
    found = re.search(
        rf"test accuracy (\S+)% on 10000 samples; weights (\w+) identical on {count} ranks", output
    )
    assert found, output
    return float(found[1]), found[2]


@pytest.mark.parametrize("backend", BACKENDS)
def test_four_ranks_learn(backend):
    output = train(4, backend)
    assert f"4 ranks ({backend}" in output
    assert result(output, 4)[0] >= 85


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_killed_and_then_stopped_run_is_the_same_run(backend, tmp_path):
    expected = result(train(2, backend, "--epochs=2"), 2)
    flags = ["--epochs=2", "--checkpoint-every=40", "--checkpoint-dir", tmp_path]

    with bare_ranks([PROGRAM, *flags], 2, backend) as ranks:
        wait_until(lambda: ranks[0].output, lambda output: "step 50/" in output)
        ranks[1].process.kill()
        ranks[0].finish(code=1)
    with bare_ranks([PROGRAM, *flags], 2, backend) as ranks:
        wait_until(lambda: ranks[0].output, lambda output: output.count(" loss ") >= 2)
        ranks[1].process.send_signal(signal.SIGTERM)
        ranks[1].finish()
        stopped = re.search(r"(?s)resumed at.*stopped and saved at step (\d+)", ranks[0].finish())

    output = train(2, backend, *flags)
    assert f"resumed at step {stopped[1]}\n" in output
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
