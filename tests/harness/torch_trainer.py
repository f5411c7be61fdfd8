"""`torch_trainer.py FOLDER ddp|fsdp`: BatchNorm, dropout and a schedule, with only snapshots.

It works slowly, and holds before its last step, until FOLDER/finish exists. Rank 0 keeps its
attempt and its steps in this attempt in FOLDER/at, and at the end writes each rank's digest to
FOLDER/result.
"""

import hashlib
import sys
import time
from pathlib import Path

import torch
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

import rankwise
import rankwise.torch

STEPS = 600
folder, layout = Path(sys.argv[1]), sys.argv[2]
state = rankwise.ProcessState()
state.should_stop()  # takes over SIGTERM
rankwise.torch.init_process_group()
rankwise.set_seed(3)
data = torch.randn(4096, 16)
layers = [nn.Linear(16, 128), nn.BatchNorm1d(128), nn.ReLU(), nn.Dropout(0.2), nn.Linear(128, 16)]
network = nn.Sequential(*layers).to(state.device)
if layout == "ddp":
    model = nn.parallel.DistributedDataParallel(network, find_unused_parameters=True)
else:
    model = fully_shard(
        network, mesh=init_device_mesh(torch.device(state.device).type, (state.world_size,))
    )
optimizer = torch.optim.AdamW(model.parameters())
schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=STEPS)
loader = rankwise.torch.DataLoader(data, 8, shuffle=True)
rankwise.seed_per_rank()

checkpoints = rankwise.Checkpoints(None)
for name, part in {
    "loader": loader,
    "model": model,
    "optimizer": optimizer,
    "schedule": schedule,
}.items():
    checkpoints.track(part, name)
saved = checkpoints.resume()
step = first_step = saved.step if saved else 0
if state.is_main_process:
    with (folder / "resumes").open("a") as resumes:
        print(step, file=resumes)

while step < STEPS:
    for batch in loader:
        loss = (model(batch.to(state.device)) - batch.to(state.device)).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        step += 1
        state.report(step, STEPS, loss=loss)
        stopping = state.should_stop()
        checkpoints.snapshot(step)
        if stopping:
            sys.exit()
        if step == STEPS:
            break
        if state.is_main_process:
            (folder / "at.partial").write_text(f"{state.attempt} {step - first_step}")
            (folder / "at.partial").rename(folder / "at")
        while not (folder / "finish").exists():
            time.sleep(0.15)
            if step < STEPS - 1:
                break

parts = [getattr(t, "to_local", t.detach)() for t in network.state_dict().values()]
digest = hashlib.sha256(b"".join(part.cpu().numpy().tobytes() for part in parts)).hexdigest()
digests = state.all_gather(digest)
if state.is_main_process:
    (folder / "result").write_text(" ".join(digests))
torch.distributed.destroy_process_group()
