"""Importing the package and reading the rank, beside accelerate's PartialState.

Each figure is the median wall time of a whole new interpreter, from start to exit, after one run
that warms the caches. An interpreter that does nothing is shown for scale.
"""

import statistics
import subprocess
import sys
import time


def seconds(code, runs):
    times = []
    for _ in range(runs + 1):
        start = time.perf_counter()
        subprocess.run([sys.executable, "-c", code], check=True)
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


bare = seconds("pass", 15)
ours = seconds("import rankwise; rankwise.ProcessState().rank", 15)
peer = seconds("import accelerate; accelerate.PartialState().process_index", 3)
print("| Work | Rankwise | Python alone | accelerate | Times faster | Target |")
print("|---|---|---|---|---|---|")
print(
    f"| Start, import and state | {ours * 1e3:.0f} ms | {bare * 1e3:.0f} ms | {peer * 1e3:.0f} ms "
    f"| {peer / ours:.0f} | under 100 ms |"
)
