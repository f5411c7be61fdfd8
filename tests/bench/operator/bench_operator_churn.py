"""The operator's memory over 5,000 jobs (or as many as the argument says) that come and go.

On a real control plane, in waves of 100, each job gets a pod, completes, and is deleted by its TTL.
This script plays the kubelet. The resident set is read between waves.
"""

import sys
from concurrent.futures import ThreadPoolExecutor

from control_plane import (
    NO_RATE_LIMIT,
    await_count,
    await_leader,
    control_plane,
    install_chart,
    resident_mib,
)
from harness.operator_process import end_pod, shell_job

JOBS = int(sys.argv[1]) if sys.argv[1:] else 5000
WAVE = 100


def run_wave(space, threads, first):
    names = [f"j{i}" for i in range(first, first + WAVE)]
    jobs = [shell_job(name, "true", launch="Direct", ttlSecondsAfterFinished=0) for name in names]
    list(threads.map(space.submit, jobs))
    await_count(space, "pods", lambda present: present == WAVE)
    list(threads.map(lambda name: end_pod(space, f"{name}-0-0", 0), names))
    for kind in ("trainingjobs", "pods"):
        await_count(space, kind, lambda present: present == 0)


with control_plane(NO_RATE_LIMIT) as api, install_chart(api)() as operator:
    await_leader(operator)
    space, sizes = api.new_namespace(), []
    with ThreadPoolExecutor(8) as threads:
        for first in range(0, JOBS, WAVE):
            run_wave(space, threads, first)
            sizes.append(resident_mib(operator))

early = len(sizes) // 5
print("| Work | At the end | Early on | Ratio | Target |\n|---|---|---|---|---|")
print(
    f"| Memory over {JOBS:,} jobs | {sizes[-1]:.1f} MiB | after {(early + 1) * WAVE:,}: "
    f"{sizes[early]:.1f} MiB | {sizes[-1] / sizes[early]:.2f} | flat |"
)
