"""distilgpt2 in each framework, on one rank: a killed rank's way to its next step beside torchrun
with the framework's own resume, and what `attach` adds to a run with no fault and no saves."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2]))

from harness.examples import pretrained_model

PROBE, MODEL = Path(__file__).with_name("framework_probe.py"), pretrained_model()
STEPS = int(os.environ.get("STEPS", 80))
PRELOAD = {
    "hugging_face": "torch,transformers,rankwise",
    "lightning": "torch,lightning,transformers,rankwise",
    "jax": "jax,optax,rankwise",
}


def run(framework, side, steps, kill_after):
    launcher = ["torchrun", "--standalone", "--monitor-interval=0.01"]
    if side == "ours":
        launcher = ["rankwise", "run", f"--preload={PRELOAD[framework]}"]
    with tempfile.TemporaryDirectory() as folder:
        command = [
            *launcher,
            "--max-restarts=1",
            PROBE,
            framework,
            side,
            MODEL,
            folder,
            steps,
            kill_after,
        ]
        ended = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=900)
        assert ended.returncode == 0, ended.stderr
        print(*re.findall("the restart into.*", ended.stderr), end=" ", file=sys.stderr)
        return [float(line.split()[0]) for line in Path(folder, "steps").read_text().splitlines()]


print(
    "| Killed rank to the next step | Rankwise | torchrun | Ratio | Target |\n|---|---|---|---|---|"
)
for framework in PRELOAD:
    ours, peer = (t[3] - t[2] for t in (run(framework, side, 4, 2) for side in ("ours", "peer")))
    print(f"| {framework} | {ours:.2f} s | {peer:.2f} s | {peer / ours:.1f}x | 5x |", flush=True)

print("\n| Steps | Attached | Plain | Added | Target |\n|---|---|---|---|---|")
for framework in ("hugging_face", "lightning") if STEPS else ():
    runs = [run(framework, side, STEPS, 0) for side in ("ours", "peer")]
    # The first snapshots get their memory, and the preload interpreter learns, only once.
    for first in (1, STEPS // 2):
        ours, peer = (times[-1] - times[first - 1] for times in runs)
        figures = f"{ours:.1f} s | {peer:.1f} s | {ours / peer - 1:.1%}"
        print(f"| {framework}, {first} to {STEPS} | {figures} | 3% |", flush=True)
