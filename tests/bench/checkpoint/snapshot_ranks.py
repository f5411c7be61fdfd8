"""What the benchmarks of snapshots run under the agent. Each prints its figures as JSON."""

import json
import socket
import statistics
import sys
import tempfile
import threading
import time
import warnings

import torch
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.staging import DefaultStager, StagingOptions
from transformer import build, tensors_of

import rankwise

RUNS = 9
state = rankwise.ProcessState()
torch.set_num_threads(1)


def median_ms(work, settle=lambda result: time.sleep(0.2)):
    times = []
    for step in range(1, RUNS + 3):
        began = time.perf_counter()
        result = work(step)
        times.append(time.perf_counter() - began)
        settle(result)
    return 1000 * statistics.median(times[2:])  # the first two get their memory


def tracking(model, optimizer):
    checkpoints = rankwise.Checkpoints(None)
    checkpoints.track(model, "model")
    checkpoints.track(optimizer, "optimizer")
    return checkpoints


def dlrover_ms(whole, folder):
    try:
        from dlrover.trainer.torch.flash_checkpoint.ddp import DdpCheckpointer, StorageType
    except ImportError:
        return None
    checkpointer = DdpCheckpointer(folder)
    return median_ms(
        lambda step: checkpointer.save_checkpoint(step, whole(), storage_type=StorageType.MEMORY)
    )


def blocking():
    model, optimizer = build(trained=True)
    tensors = tensors_of(model, optimizer)
    copies = [torch.empty_like(tensor) for tensor in tensors]
    stager = DefaultStager(StagingOptions(False, True, False, False))

    def whole():
        return {"model": model.state_dict(), "optimizer": optimizer.state_dict()}

    def snapshot_ms():
        checkpoints = tracking(model, optimizer)
        return median_ms(lambda step: checkpoints.snapshot(step, force=True))

    def resume(_):
        assert tracking(model, optimizer).resume().source == "memory"

    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        return {
            "copy": median_ms(
                lambda _: [to.copy_(t) for to, t in zip(copies, tensors, strict=True)]
            ),
            "snapshot": snapshot_ms(),
            "resume": median_ms(resume),
            "dcp": median_ms(
                lambda _: dcp.async_save(whole(), checkpoint_id=folder, async_stager=stager),
                lambda future: future.result(),
            ),
            "dlrover": dlrover_ms(whole, folder),
        }


def gpu_parts():
    torch.manual_seed(0)
    with torch.device("cuda"):
        return build(10, trained=True)


def gpu_snapshot_ms(parts):
    checkpoints = tracking(*parts)
    return median_ms(lambda step: checkpoints.snapshot(step, force=True), lambda _: time.sleep(1))


def gpu_step_ms(model, optimizer, checkpoints=None):
    """The mean over 20 s, and the time between snapshots."""
    tokens = torch.randint(16384, (64, 512), device="cuda")
    ends, taken = [], []
    while len(ends) < 20 or ends[-1] - ends[10] < 20:
        with torch.autocast("cuda", torch.bfloat16):
            for network in model:
                network(tokens).mean().backward()
        optimizer.step()
        optimizer.zero_grad()
        taken.append(checkpoints is not None and checkpoints.snapshot(100 + len(ends)))
        torch.cuda.synchronize()
        ends.append(time.perf_counter())
    elapsed = 1000 * (ends[-1] - ends[10])
    return elapsed / len(ends[11:]), elapsed / max(sum(taken[11:]), 1)


def on_a_gpu():
    parts = gpu_parts()
    tensors = tensors_of(*parts)
    pinned = [torch.empty_like(tensor, device="cpu", pin_memory=True) for tensor in tensors]

    def copy_ms(targets, sources):
        def copy(_):
            for target, source in zip(targets, sources, strict=True):
                target.copy_(source, non_blocking=True)
            torch.cuda.synchronize()

        return median_ms(copy)

    def resume(_):
        assert tracking(*parts).resume().source == "memory"
        torch.cuda.synchronize()

    figures = {"download": copy_ms(pinned, tensors), "upload": copy_ms(tensors, pinned)}
    figures |= {"snapshot": gpu_snapshot_ms(parts), "resume": median_ms(resume)}
    return figures


def pace_on_a_gpu():
    parts = gpu_parts()
    plain, _ = gpu_step_ms(*parts)
    checkpoints = tracking(*parts)
    for step in (98, 99):  # which get their memory
        checkpoints.snapshot(step, force=True)
    paced, interval = gpu_step_ms(*parts, checkpoints)
    return {"step": plain, "paced": paced, "interval": interval}


def dcp_on_a_gpu():
    """Its writer drops the data, since only the time that it blocks counts."""

    class Dropping(dcp.FileSystemWriter):
        def write_data(self, *_):
            (done := torch.futures.Future()).set_result([])
            return done

    model, optimizer = gpu_parts()
    whole = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
    stager = DefaultStager(StagingOptions(True, False, False, True))
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:

        def save(_):
            return dcp.async_save(whole, storage_writer=Dropping(folder), async_stager=stager)

        return {"dcp": median_ms(save, lambda future: future.result())}


def replicas_on_a_gpu():
    return {"replicas": gpu_snapshot_ms(gpu_parts())}


def plain_transfer_ms(tensors):
    views = [memoryview(tensor.numpy()).cast("B") for tensor in tensors if tensor.ndim]
    into = [bytearray(len(view)) for view in views]
    with socket.create_server(("127.0.0.1", 0)) as server:
        sender, receiver = socket.create_connection(server.getsockname()), server.accept()[0]

    def transfer(_):
        thread = threading.Thread(target=lambda: list(map(sender.sendall, views)))
        thread.start()
        for buffer in into:
            receiver.recv_into(buffer, flags=socket.MSG_WAITALL)
        thread.join()

    return median_ms(transfer)


def from_a_peer():
    """Node 1 is replaced. Only its rank tracks the model, so all of that comes from node 0."""
    parts = build(trained=True) if state.rank == 1 else None
    state.wait_for_everyone()
    began = time.perf_counter()
    checkpoints = tracking(*parts) if parts else rankwise.Checkpoints(None)
    if checkpoints.resume():
        figures = {"peer": 1000 * (time.perf_counter() - began)}
        figures |= {"transfer": plain_transfer_ms(tensors_of(*parts))} if parts else {}
        return state.broadcast(figures, root=1)
    for step in (1, 2, 3):
        checkpoints.snapshot(step, force=True)
    print("holding", flush=True)
    return time.sleep(600)


def held(copies, *counts):
    """Pauses after each count of snapshots."""
    parts = (
        build(int(copies), trained=True)
        if int(copies)
        else (small := torch.nn.Linear(64, 64), torch.optim.SGD(small.parameters()))
    )
    checkpoints, step = tracking(*parts), 0
    for count in counts:
        while step < int(count):
            checkpoints.snapshot(step := step + 1, force=True)
        print(f"holding {count}", flush=True)
        time.sleep(2)


if figures := globals()[sys.argv[1]](*sys.argv[2:]):
    print("figures", json.dumps(figures))
