"""Follows docs/getting-started.md word for word, in one shell."""

import re
import subprocess

import pytest
from harness.browser import opened
from harness.docs import FENCE
from harness.paths import REPO
from harness.waiting import wait_until


@pytest.mark.timeout(400)
def test_the_daily_loop(cluster, tmp_path):
    page = (REPO / "docs/getting-started.md").read_text()
    start, *blocks = [match[2] for match in FENCE.finditer(page)]
    assert start.startswith("make cluster-up\nscripts/cluster run bash")  # as the fixture has done
    script = "trap 'echo \"exit $?: $BASH_COMMAND\"' ERR\n" + "echo NEXT BLOCK\n".join(blocks)
    shell = subprocess.run(
        [REPO / "scripts/cluster", "run", "bash", "-c", script],
        env={**cluster.env, "TMPDIR": str(tmp_path)},
        cwd=REPO,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    print(shell.stdout)
    submitted, broken, read, fixed, inside, _ = shell.stdout.split("NEXT BLOCK\n")
    assert re.findall(r"^exit (.*)", shell.stdout, re.M) == [
        "1: kubectl rankwise push spirals --workdir ."
    ]
    cause = "module 'torch' has no attribute 'rely'"
    assert "2 of 2 nodes ready" in submitted and cause in broken
    assert "waits for a push" in read and "Restarts  0 of 3" in read and "spirals-0-1" in read
    [stopped_at] = re.findall(r"\[rank 0\] starting after step (\d+)", read)
    assert int(stopped_at) > 0 and cause not in fixed
    assert re.findall(r"starting after step (\d+)", fixed) == [stopped_at] * 2
    assert 'train.py", line' in inside and "corpus\nnetwork\ntrain.py\n" in inside

    [report] = tmp_path.glob("tmp.*/report.html")
    shown = opened(report)
    assert cause in shown["text"] and shown["charts"]["loss"] > 0 and shown["errors"] == []
    wait_until(lambda: not cluster.kubectl("get", "secrets,traininghistories", "-o=name").stdout)
