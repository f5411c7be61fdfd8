"""How much of the copy to the GPU DeviceLoader hides, beside a plain copy of the same batches.

Four workers make batches of 64 samples. A step runs a kernel of fixed length and waits for it, as a
loop that reads its loss does. A figure is the median of 120 steps. The floor copies nothing.
"""

import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))
from harness.gpu import gpu_count
from harness.paths import BUILD

WORK = {"64 x 28 x 28 floats": (28 * 28, 500), "64 x 3 x 224 x 224 floats": (3 * 224 * 224, 10_000)}

if gpu_count() == 0:
    print("Skipped: this needs an NVIDIA GPU, and the driver finds none.")
    sys.exit()

print("| Step | DeviceLoader | Plain copy | Ratio | Floor |\n|---|---|---|---|---|")
for name, arguments in WORK.items():
    output = subprocess.check_output([BUILD / "tests/device_loader_bench", *map(str, arguments)])
    floor, plain, ours = (float(word) * 1e3 for word in output.split())
    print(f"| {name} | {ours:.2f} ms | {plain:.2f} ms | {plain / ours:.2f}x | {floor:.2f} ms |")
