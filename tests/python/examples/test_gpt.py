import os
import re
import subprocess

import pytest
from harness.paths import REPO


def digests(output, moment):
    """The digests of the whole weights and of the shards, each by rank."""
    return zip(*re.findall(rf"{moment}: rank \d whole (\w+) shards (\w+)", output), strict=True)


@pytest.mark.parametrize("flags", [[], ["--fsdp"]], ids=["ddp", "fsdp"])
def test_replicas_start_equal_and_shards_differ(tmp_path, flags):
    tokens = tmp_path / "tokens.bin"
    tokens.write_text("the quick brown fox jumps over the lazy dog. " * 200)
    launcher = ["rankwise", "run", "--nproc-per-node", "4", "--preload", "torch"]
    script = [REPO / "examples/gpt/train.py", tokens, "--dtype", "uint8", "--steps", "20", *flags]
    environment = {**os.environ, "RANKWISE_TOPOLOGY": "tensor=2", "RANKWISE_BACKEND": "gloo"}

    run = subprocess.run(launcher + script, env=environment, capture_output=True, text=True)

    assert run.returncode == 0, run.stderr
    for moment in ("start", "end"):
        whole, shards = digests(run.stdout, moment)
        assert len(whole) == 4 and len(set(whole)) == 1
        assert shards[0] == shards[2] != shards[1] == shards[3]
    first, last = map(float, re.findall(r"loss (\S+)", run.stdout))
    assert last < 0.7 * first
