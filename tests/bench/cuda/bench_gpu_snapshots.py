"""Snapshots of a transformer with AdamW (3.15 GB) on a GPU. Figures are medians of nine.

A plain copy goes between the GPU and pinned tensors that exist. `dcp.async_save` reuses a pinned
stager. A resume includes finding and checking the snapshot. Two replicas share the one GPU, and so
its link to the host. Time lost compares 20 s of training with the same without snapshots.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2]))
from harness.gpu import gpu_count
from harness.launches import Launches

RANKS = Path(__file__).parents[1] / "checkpoint/snapshot_ranks.py"


def figures(work, replicas=1):
    with Launches.temporary() as launches:
        found = launches.run(f"--nproc-per-node={replicas}", RANKS, work).figures()
    print(found, file=sys.stderr)
    return found


if not gpu_count():
    print("skipped: needs an NVIDIA GPU")
    sys.exit()
ms = figures("on_a_gpu") | figures("replicas_on_a_gpu", 2)
ms |= figures("pace_on_a_gpu") | figures("dcp_on_a_gpu")
print("| Work | Rankwise | Beside | Ratio |\n|---|---|---|---|")
for work, ours, name, peer in [
    ("A snapshot blocks", "snapshot", "A plain copy", "download"),
    ("The same", "snapshot", "`dcp.async_save`", "dcp"),
    ("The same for two replicas", "replicas", "A plain copy", "download"),
    ("Resume from memory", "resume", "A plain copy", "upload"),
    ("A step, at the default pace", "paced", "With no snapshots", "step"),
]:
    print(f"| {work} | {ms[ours]:.1f} ms | {name}: {ms[peer]:.1f} ms | {ms[ours] / ms[peer]:.3f} |")
print(f"\nThe default pace took one every {ms['interval'] / 1000:.1f} s.")
