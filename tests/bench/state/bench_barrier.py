"""A barrier among 128 to 1,024 simulated ranks, beside one on PyTorch's TCPStore.

Each rank is a thread with its own loopback TCP connection to the real store, so the machine does
the work of all ranks and of the store. A figure is the median of back-to-back barriers as rank 0
sees them. The peer is the barrier of `torch.distributed.elastic.utils.store`. Its ranks are Python
threads and ours are C++ threads, so part of the ratio is the interpreter.

It runs in a private network namespace, because TCPStore asks DNS about every connection.
"""

import itertools
import os
import resource
import statistics
import subprocess
import sys
import threading
import time
from pathlib import Path

BUILD = Path(os.environ.get("RANKWISE_BUILD_DIR", Path(__file__).parents[3] / "build"))
SIZES = (128, 256, 512, 1024)


def ours(ranks, rounds=60):
    command = [BUILD / "tests/barrier_bench", str(ranks), str(rounds)]
    _first, *times = map(float, subprocess.check_output(command).split())
    return statistics.median(times)


def peer(ranks, rounds=10):
    from torch.distributed import TCPStore
    from torch.distributed.elastic.utils.store import barrier

    host = TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)

    def meet(store):
        for number in range(rounds + 1):
            barrier(store, ranks, f"barrier/{number}")
            yield time.perf_counter()

    stores = [TCPStore("127.0.0.1", host.port) for _ in range(ranks - 1)]
    others = [threading.Thread(target=list, args=(meet(store),)) for store in stores]
    for thread in others:
        thread.start()
    moments = list(meet(host))
    for thread in others:
        thread.join()
    return statistics.median(after - before for before, after in itertools.pairwise(moments))


if sys.argv[1:] != ["--isolated"]:
    os.environ["TORCH_CPP_LOG_LEVEL"] = "ERROR"
    unshare = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
    again = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh", sys.executable, __file__]
    os.execvp("unshare", [*unshare, *again, "--isolated"])
_, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
print("| Ranks | Rankwise | Growth from 128 | TCPStore | Times faster | Target |")
print("|---|---|---|---|---|---|")
smallest = None
for size in SIZES:
    mine, theirs = ours(size), peer(size)
    smallest = smallest or mine
    print(
        f"| {size:,} | {mine * 1e3:.2f} ms | {mine / smallest:.1f}x | {theirs * 1e3:.1f} ms "
        f"| {theirs / mine:.1f} | report; linear growth is {size // SIZES[0]}x |",
        flush=True,
    )
