"""All-reduce of float32 on the CPU, beside torch.distributed on its own Gloo.

Each side runs as real ranks on loopback, one side after the other. A figure is rank 0's median over
15 rounds that start at a barrier; a round of a small size is 20 calls.
"""

import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))
from harness.backend_ranks import BackendRanks
from harness.paths import BUILD

SIZES = {"4 B": 1, "400 KB": 100_000, "32 MB": 8_000_000}


def torch_rank(rendezvous, counts):
    import torch
    import torch.distributed as dist

    place = {"rank": int(os.environ["RANK"]), "world_size": int(os.environ["WORLD_SIZE"])}
    dist.init_process_group("gloo", init_method=f"file://{rendezvous}", **place)
    for count in map(int, counts):
        values, calls, rounds = torch.zeros(count), 20 if count < 1_000_000 else 1, []
        for _ in range(15):
            dist.barrier()
            start = time.perf_counter()
            for _ in range(calls):
                dist.all_reduce(values)
            rounds.append((time.perf_counter() - start) / calls)
        print(statistics.median(rounds))
    dist.destroy_process_group()


def measure(command, folder, count):
    env = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": 1}
    command = [*command, *map(str, SIZES.values())]
    with BackendRanks(command, Path(folder), count, "gloo", env=env) as ranks:
        outputs = ranks.wait().outputs()
    return [float(line) for line in outputs[0].splitlines()[-len(SIZES) :]]


def main():
    print("| All-reduce | Rankwise | torch.distributed | Ratio | Target |\n|---|---|---|---|---|")
    for count in (2, 4):
        with tempfile.TemporaryDirectory() as folder:
            ours = measure([BUILD / "tests/all_reduce_rank"], folder, count)
            peer = measure([sys.executable, __file__, f"{folder}/store"], folder, count)
        for size, a, b in zip(SIZES, ours, peer, strict=True):
            times = f"{a * 1e3:.3f} ms | {b * 1e3:.3f} ms"
            print(f"| {size}, {count} ranks | {times} | {b / a:.1f}x | none |")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        torch_rank(sys.argv[1], sys.argv[2:])
    else:
        main()
