"""`sharded_training.py FOLDER NAME=LAYOUT...`: resumes each if it can, or else trains and saves.

Rank 0 writes the whole model and optimizer, as torch gathers them, to FOLDER/NAME.{saved,loaded}.
"""

import sys
from pathlib import Path

import torch
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.utils._pytree import tree_map_only

import rankwise
import rankwise.torch

state = rankwise.ProcessState()
rankwise.torch.init_process_group()


def spread(model, layout):
    plan = {"1": ColwiseParallel(), "3": RowwiseParallel()}
    size = state.world_size
    if layout == "ddp":
        return nn.parallel.DistributedDataParallel(model)
    if layout == "fsdp":
        return fully_shard(model, mesh=init_device_mesh("cpu", (size,)))
    if layout == "tensor":
        return parallelize_module(model, init_device_mesh("cpu", (size,)), plan)
    mesh = init_device_mesh("cpu", (size // 2, 2), mesh_dim_names=("outer", "inner"))
    if layout == "hsdp":
        return fully_shard(model, mesh=mesh)
    return fully_shard(parallelize_module(model, mesh["inner"], plan), mesh=mesh["outer"])


def train(model, optimizer, layout):
    torch.manual_seed(0 if "tensor" in layout else state.rank)
    optimizer.zero_grad()
    model(torch.randn(6, 7)).square().mean().backward()
    optimizer.step()


def record(path, network, optimizer):
    parts = dict(network.named_parameters()), dict(network.named_buffers()), optimizer.state_dict()
    whole = tree_map_only(DTensor, DTensor.full_tensor, parts)
    if state.is_main_process:
        torch.save(whole, path)


folder = Path(sys.argv[1])
for name, layout in (argument.split("=") for argument in sys.argv[2:]):
    torch.manual_seed(state.world_size)
    # Shards are uneven, and the last layer leaves some ranks nothing.
    network = nn.Sequential(
        nn.BatchNorm1d(7), nn.Linear(7, 36), nn.ReLU(), nn.Linear(36, 5), nn.Linear(5, 1)
    )
    model = spread(network, layout)
    optimizer = torch.optim.AdamW(model.parameters(), foreach=False)
    checkpoints = rankwise.Checkpoints(folder / name)
    checkpoints.track(model, "model")
    checkpoints.track(optimizer, "optimizer")
    if checkpoints.resume():
        record(folder / f"{name}.loaded", network, optimizer)
        train(model, optimizer, layout)
    else:
        train(model, optimizer, layout)
        with checkpoints.save(1):
            pass
        record(folder / f"{name}.saved", network, optimizer)
torch.distributed.destroy_process_group()
