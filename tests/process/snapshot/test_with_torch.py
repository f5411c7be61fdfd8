"""A model with BatchNorm, dropout and a schedule, through a killed rank."""

import os
import signal
import sys

import pytest
from harness.launches import descendants_of
from harness.paths import REPO
from harness.snapshots import vault_of
from harness.waiting import wait_until

TRAINER = REPO / "tests/harness/torch_trainer.py"


@pytest.mark.gpu
def test_copies_beside_the_next_step_on_a_gpu_change_no_bit(launches):
    def run(name):
        (folder := launches.folder / name).mkdir()
        command = ["--max-restarts=1", sys.executable, TRAINER, folder, "ddp"]
        return folder, launches.run(*command, env={"RANKWISE_BACKEND": "nccl"})

    calm, node = run("calm")
    (calm / "finish").touch()
    node.finish()

    killed, node = run("killed")
    wait_until(
        lambda: (killed / "at").exists() and int((killed / "at").read_text().split()[1]) > 20
    )
    _keeper, rank = descendants_of(node.pid)[:2]
    assert rank != vault_of(node)
    os.kill(rank, signal.SIGKILL)
    (killed / "finish").touch()
    node.finish()

    assert int((killed / "resumes").read_text().split()[1]) > 0
    assert (killed / "result").read_text() == (calm / "result").read_text()


RESHARDS = """
import torch, rankwise, rankwise.torch
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Shard, distribute_tensor
state = rankwise.ProcessState()
rankwise.torch.init_process_group("gloo")
whole = torch.arange(70_000.0).reshape(700, 100)
mesh = init_device_mesh("cpu", (state.world_size,))
start = whole * (1 - ATTEMPT)
sharded = distribute_tensor(start, mesh, [Shard(0)])
model = torch.nn.ParameterDict({"sharded": sharded, "plain": start})
checkpoints = rankwise.Checkpoints(None)
checkpoints.track(model, "model")
if saved := checkpoints.resume():
    assert (saved.world_size, saved.source) == (3, "memory")
    assert model["sharded"].full_tensor().equal(whole) and model["plain"].equal(whole)
    print("resharded")
checkpoints.snapshot(1, force=True)
torch.distributed.destroy_process_group()
"""


def test_a_snapshot_of_three_ranks_loads_on_two(launches):
    name = launches.script(RESHARDS)
    torchrun = f"torchrun --standalone --nproc-per-node $((3 - RANKWISE_ATTEMPT)) {name}"
    command = f"unset PET_NNODES PET_NPROC_PER_NODE; {torchrun} && [ $RANKWISE_ATTEMPT = 1 ]"
    pod = launches.pod(0, 1, "--once-per-node", "--max-restarts=1", "--", "sh", "-c", command)
    assert pod.finish().count("resharded") == 2
