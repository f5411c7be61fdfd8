"""Saving and loading a transformer of 26M parameters with AdamW (315 MB), beside PyTorch.

Every save is synced and replaces the one before. A load goes into a new model and optimizer, and
ends when each tensor has been written to once, as the next step would; ours includes finding the
checkpoint and checking every checksum. "Cold" drops the files from the page cache first. Times are
medians of seven, taken in turns, with the slower rank's counting. Memory is the peak resident size
above that before a save, or after a load, in a new process. TMPDIR chooses the disk.
"""

import functools
import itertools
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
import torch.distributed.checkpoint as dcp
import transformer
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from transformer import tensors_of

import rankwise
import rankwise.torch

RUNS = 7
state = rankwise.ProcessState()
steps = itertools.count(1)


build = functools.partial(transformer.build, sharded=state.world_size > 1)


def tracking(folder, model, optimizer):
    checkpoints = rankwise.Checkpoints(folder / "ours", keep=1)
    checkpoints.track(model, "model")
    checkpoints.track(optimizer, "optimizer")
    return checkpoints


def save(checkpoints):
    with checkpoints.save(next(steps)):
        pass


def torch_save(folder, model, optimizer):
    with open(folder / "draft", "wb") as file:
        torch.save((model.state_dict(), optimizer.state_dict()), file)
        os.fsync(file.fileno())
    os.replace(folder / "draft", folder / "torch.pt")


def torch_load(folder, model, optimizer, mmap):
    model_state, optimizer_state = torch.load(folder / "torch.pt", mmap=mmap)
    model.load_state_dict(model_state)
    optimizer.load_state_dict(optimizer_state)


def dcp_save(folder, model, optimizer):
    dcp.save(
        dict(zip("mo", get_state_dict(model, optimizer), strict=True)), checkpoint_id=folder / "dcp"
    )


def dcp_load(folder, model, optimizer):
    parts = dict(zip("mo", get_state_dict(model, optimizer), strict=True))
    dcp.load(parts, checkpoint_id=folder / "dcp")
    set_state_dict(model, optimizer, model_state_dict=parts["m"], optim_state_dict=parts["o"])


def seconds(work):
    state.wait_for_everyone()
    start = time.perf_counter()
    work()
    return max(state.all_gather(time.perf_counter() - start))


def time_load(folder, load, cold):
    parts = build()
    for path in (path for path in folder.rglob("*") if cold and path.is_file()):
        with path.open() as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def work():
        load(folder, *parts)
        for tensor in tensors_of(*parts):
            tensor.add_(0)

    return seconds(work)


def compare(work, ours, peers, target):
    measures = [ours, *peers.values()]
    runs = [[measure() for measure in measures] for _ in range(RUNS + 1)][1:]
    mine, *theirs = map(statistics.median, zip(*runs, strict=True))
    named = "; ".join(
        f"{name}: {took * 1e3:.0f} ms" for name, took in zip(peers, theirs, strict=True)
    )
    state.print(
        f"| {work} | {mine * 1e3:.0f} ms | {named} | {min(theirs) / mine:.2f}x | {target} |"
    )


def speed(folder):
    if state.world_size > 1:
        rankwise.torch.init_process_group()
        suffix, target = ", FSDP2 on two ranks", "1.5x"
        peer_save, peer_loads = ("DCP", dcp_save), {"DCP": dcp_load}
    else:
        suffix, target, peer_save = "", "1x", ("torch.save", torch_save)
        peer_loads = {
            "torch.load": lambda *parts: torch_load(*parts, mmap=False),
            "with mmap": lambda *parts: torch_load(*parts, mmap=True),
        }
    parts = build(trained=True)
    checkpoints = tracking(folder, *parts)
    peers = {peer_save[0]: lambda: seconds(lambda: peer_save[1](folder, *parts))}
    compare(f"Save{suffix}", lambda: seconds(lambda: save(checkpoints)), peers, target)
    for cold in (False, True):

        def timed(load, cold=cold):
            return lambda: time_load(folder, load, cold)

        ours = timed(lambda *parts: tracking(*parts).resume())
        peers = {name: timed(load) for name, load in peer_loads.items()}
        compare(f"Load{', cold' * cold}{suffix}", ours, peers, target)


def memory(folder, verb, copies):
    def resident(field):
        return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024

    parts = build(int(copies), trained=verb == "save")
    before = resident("VmRSS")
    Path("/proc/self/clear_refs").write_text("5")
    checkpoints = tracking(folder, *parts)
    save(checkpoints) if verb == "save" else checkpoints.resume()
    size = sum(tensor.nbytes for tensor in tensors_of(*parts))
    # A load gives the optimizer its state, which is not extra.
    gained = 0 if verb == "save" else size - sum(p.nbytes for p in parts[0].parameters())
    extra = resident("VmHWM") - before - gained
    print(
        f"| Extra memory of a {verb} of {size / 1e6:,.0f} MB | "
        f"{extra / 1e6:.0f} MB | | {extra / size:.1%} | under 25% |"
    )


def growth(folder):
    for keep in (None, 20_000):
        checkpoints, costs = rankwise.Checkpoints(folder / str(keep), keep), []
        for count in (100, 9_700):
            for _ in range(count):
                save(checkpoints)
            start = time.process_time()
            for _ in range(200):
                save(checkpoints)
            costs.append((time.process_time() - start) / 200)
        few, many = (f"{cost * 1e3:.2f} ms" for cost in costs)
        print(
            f"| CPU of a save beside 10,000, `keep={keep}` | {many} | "
            f"Beside 100: {few} | {costs[1] / costs[0]:.2f} | under 3 |"
        )


def main():
    print("| Work | Rankwise | Peer | Ratio | Target |\n|---|---|---|---|---|", flush=True)
    alone, paired = [sys.executable], ["rankwise", "run", "--nproc-per-node=2"]
    memories = (
        [[alone, "memory", verb, copies] for verb in ("save", "load")] for copies in ("1", "10")
    )
    for group in [[alone, "speed"]], [[paired, "speed"]], *memories, [[alone, "growth"]]:
        with tempfile.TemporaryDirectory() as folder:
            for launcher, part, *arguments in group:
                command = [*launcher, __file__, part, folder, *arguments]
                subprocess.run(
                    command, check=True, env=os.environ | {"RANKWISE_LOG_LEVEL": "error"}
                )


if len(sys.argv) > 1:
    {"speed": speed, "memory": memory, "growth": growth}[sys.argv[1]](
        Path(sys.argv[2]), *sys.argv[3:]
    )
else:
    main()
