"""`elastic_trainer.py FOLDER ddp|fsdp`: one epoch with a global batch, and only snapshots.

It works slowly, and holds before its last step, until FOLDER/finish exists. Each rank adds a line
to FOLDER/steps for each step: the step, the world size and its samples. The weights end up in
FOLDER/weights.pt.
"""

import sys
import time
from pathlib import Path

import torch
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

import rankwise
import rankwise.torch

STEPS, GLOBAL_BATCH = 800, 12
folder, layout = Path(sys.argv[1]), sys.argv[2]
state = rankwise.ProcessState()
rankwise.torch.init_process_group()
rankwise.set_seed(3)
torch.set_default_dtype(torch.float64)
data = torch.randn(STEPS * GLOBAL_BATCH, 16)
network = nn.Sequential(nn.Linear(16, 50), nn.Tanh(), nn.Linear(50, 16))
if layout == "ddp":
    model = nn.parallel.DistributedDataParallel(network)
else:
    model = fully_shard(network, mesh=init_device_mesh("cpu", (state.world_size,)))
optimizer = torch.optim.AdamW(model.parameters())
loader = rankwise.torch.DataLoader(
    torch.arange(len(data)), 2, shuffle=True, global_batch_size=GLOBAL_BATCH
)

checkpoints = rankwise.Checkpoints(None)
for name, part in {"loader": loader, "model": model, "optimizer": optimizer}.items():
    checkpoints.track(part, name)
saved = checkpoints.resume()
step, seen = saved.step if saved else 0, []

for number, indices in enumerate(loader, start=1):
    ((model(data[indices]) - data[indices]).square().mean() / loader.accumulation).backward()
    seen += indices.tolist()
    if number % loader.accumulation:
        continue
    optimizer.step()
    optimizer.zero_grad()
    state.report(step := step + 1, STEPS)
    with (folder / "steps").open("a") as steps:
        steps.write(" ".join(map(str, [step, state.world_size, *seen])) + "\n")
    seen = []
    stopping = state.should_stop()
    checkpoints.snapshot(step)
    if stopping:
        sys.exit()
    while not (folder / "finish").exists():
        time.sleep(0.2)
        if step < STEPS - 1:
            break

weights = [getattr(p, "full_tensor", p.detach)().detach() for p in network.parameters()]
if state.is_main_process:
    torch.save(weights, folder / "weights.pt")
torch.distributed.destroy_process_group()
