"""Sharded tensors in snapshots."""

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
