"""A killed rank's way back to its first step under torch.compile, by phase: warm, and cold.

Both keep the compile cache. On a GPU the model is of GPT-2's size.
"""

import os
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2]))

from harness.gpu import gpu_count

PROBE = Path(__file__).with_name("compiled_probe.py")
KILLS = int(os.environ.get("ROUNDS", 3))


def phases(folder, *flags):
    command = ["rankwise", "run", f"--max-restarts={KILLS}", *flags, PROBE, folder, str(KILLS)]
    run = subprocess.run(
        command + ["gpt"] * bool(gpu_count()),
        env=os.environ | {"RANKWISE_CACHE_DIR": folder},
        capture_output=True,
        text=True,
    )
    rows = [
        re.findall(r"\d+\.\d+", line) for line in re.findall(r"attempt \d+ took (.*)", run.stderr)
    ]
    assert run.returncode == 0 and len(rows) == KILLS, run.stderr
    return [statistics.median(map(float, column)) for column in zip(*rows, strict=True)]


with tempfile.TemporaryDirectory() as folder:
    warm, cold = phases(folder, "--preload=torch,rankwise"), phases(folder)
print("| Start | Total | Finding | Stopping | Starting | Joining | Loading | First step |")
print("|---" * 8 + "|")
for name, row in (("Warm", warm), ("Cold", cold)):
    print(f"| {name} | " + " | ".join(f"{seconds:.2f}" for seconds in row) + " |")
print(f"\nWarm is {cold[0] / warm[0]:.1f}x faster; the target is 4x.")
