"""Snapshots of state on a GPU, part of which is copied while the next step runs."""

import os
import signal
import sys
from pathlib import Path

import pytest
from harness.c_libraries import build_library
from harness.gpu import own_nccl_host
from harness.launches import descendants_of
from harness.paths import REPO
from harness.snapshots import vault_of
from harness.waiting import wait_until

TRAINER = REPO / "tests/harness/torch_trainer.py"


@pytest.mark.gpu
@pytest.mark.parametrize(("layout", "count"), [("ddp", 1), ("ddp", 2), ("fsdp", 2)])
def test_a_killed_rank_changes_no_bit(launches, layout, count):
    def run(name):
        (folder := launches.folder / name).mkdir()
        command = ["--max-restarts=1", sys.executable, TRAINER, folder, layout]
        nccl = {"RANKWISE_BACKEND": "nccl"}
        return folder, [
            launches.node(rank, count, *command, env=nccl | own_nccl_host(rank))
            for rank in range(count)
        ]

    def finish(folder, nodes):
        (folder / "finish").touch()
        for node in nodes:
            node.finish()
        return (folder / "result").read_text()

    calm = finish(*run("calm"))
    killed, nodes = run("killed")
    wait_until(
        lambda: (killed / "at").exists() and int((killed / "at").read_text().split()[1]) > 20
    )
    _keeper, rank = descendants_of(nodes[-1].pid)[:2]
    assert rank != vault_of(nodes[-1])
    os.kill(rank, signal.SIGKILL)

    assert finish(killed, nodes) == calm
    assert int((killed / "resumes").read_text().split()[1]) > 0


# On a GPU, the copy of its 0.8 GB takes far longer than the changes that follow the snapshot.
CHANGES_AT_ONCE = """
import torch, rankwise
state, change, device = rankwise.ProcessState(), *sys.argv[1:]
size = 1 << 24 if device == "cuda" else 1 << 12
torch.manual_seed(0)
with torch.device(device):
    odd = torch.randn(64, 64, 3, 3).bfloat16().to(memory_format=torch.channels_last)
    differs = torch.randn(size) + RANK
    model = torch.nn.ParameterList([odd, differs, *(torch.randn(size) for _ in range(4))])
for parameter in model:
    parameter.grad = parameter.detach().clone()
is_graph = change == "graph"
optimizer = torch.optim.SGD(model, momentum=0.9) if is_graph else torch.optim.AdamW(model)
optimizer.step()
step = torch.compile(optimizer.step) if change == "compiled step" else optimizer.step
if is_graph:
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        optimizer.step()
    step = graph.replay

def sums():
    tensors = [*model, *(t for entry in optimizer.state.values() for t in entry.values())]
    return [t.detach().flatten().view(torch.int16).sum().item() for t in tensors]

checkpoints = rankwise.Checkpoints(None, snapshot_every=1)
checkpoints.track(model, "model")
checkpoints.track(optimizer, "optimizer")
if change == "after a failure":
    import numpy
    class Counts:
        state_dict = load_state_dict = lambda *_: [numpy.zeros(4)]
    checkpoints.track(Counts(), "counts")
if saved := checkpoints.resume():
    assert saved.step == 3 and str(sums()) == open(f"sums-{RANK}").read(), "the state is torn"
    sys.exit(print("whole"))
if device == "cpu":
    import ctypes
    from unittest import mock
    ctypes.CDLL("libcuda.so.1")
    as_if_on_a_gpu = mock.patch.object(torch.Tensor, "is_cuda", True, create=True)
    as_if_started = mock.patch("torch.cuda.is_initialized", lambda: True)
    checkpoints.snapshot = as_if_on_a_gpu(checkpoints.snapshot)
    checkpoints._overlap.steady_addresses = as_if_started(checkpoints._overlap.steady_addresses)
for number in (1, 2, 3):
    with open(f"sums-{RANK}", "w") as file:
        file.write(str(sums()))
    if change == "after a failure":
        with mock.patch("numpy.ascontiguousarray", [numpy.ascontiguousarray, None][RANK]):
            try:
                checkpoints.snapshot(number)
                sys.exit("rank 1 cannot have copied its counts")
            except (TypeError, rankwise.Error) as error:
                assert "not callable" in str(error)
    checkpoints.snapshot(number)
    for parameter in model:
        if change == "parameters":
            parameter.data.mul_(0.5)
        if change == "moments":
            optimizer.state[parameter]["exp_avg"].mul_(0.5)
    step()
state.wait_for_everyone()
os.kill(os.getpid(), signal.SIGKILL)
"""


def resumes_whole(launches, change, replicas, device, **variables):
    flags = [f"--nproc-per-node={replicas}", "--max-restarts=1"]
    script = launches.script(CHANGES_AT_ONCE)
    node = launches.run(
        *flags, script, change, device, env={"RANKWISE_BACKEND": "gloo"} | variables
    )
    return node.finish().count("whole\n") == replicas


@pytest.mark.gpu
@pytest.mark.parametrize("replicas", [1, 2])
@pytest.mark.parametrize("change", ["step", "compiled step", "graph", "parameters", "moments"])
def test_no_change_after_the_call_gets_into_a_snapshot(launches, change, replicas):
    assert resumes_whole(launches, change, replicas, "cuda")


@pytest.mark.parametrize(
    ("change", "replicas"), [("parameters", 2), ("moments", 1), ("after a failure", 2)]
)
def test_nor_with_a_stand_in_for_the_driver(launches, change, replicas):
    build_library(Path(__file__).with_name("late_copy_driver.c"), launches.folder / "libcuda.so.1")
    assert resumes_whole(launches, change, replicas, "cpu", LD_LIBRARY_PATH=launches.folder)
