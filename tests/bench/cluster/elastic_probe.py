"""A DDP script that never ends: `elastic_probe.py DIR`. In a TrainingJob it takes snapshots.

Rank 0 appends the time, the world size, the step and its process to DIR/steps after each step.
"""

import os
import sys
import time
import uuid
from itertools import count
from pathlib import Path

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(64, 64))
optimizer = torch.optim.AdamW(model.parameters())
saved, process = None, uuid.uuid4().hex
if takes_snapshots := "RANKWISE_JOB" in os.environ:
    import rankwise

    state, checkpoints = rankwise.ProcessState(), rankwise.Checkpoints(None)
    checkpoints.track(model, "model")
    checkpoints.track(optimizer, "optimizer")
    saved = checkpoints.resume()

for step in count(saved.step + 1 if saved else 1):
    time.sleep(0.05)
    optimizer.zero_grad()
    model(torch.randn(8, 64)).sum().backward()
    optimizer.step()
    if dist.get_rank() == 0:
        with Path(sys.argv[1], "steps").open("a") as steps:
            steps.write(f"{time.time():.3f} {dist.get_world_size()} {step} {process}\n")
    if takes_snapshots:
        state.report(step)
        stopping = state.should_stop()
        checkpoints.snapshot(step)
        if stopping:
            break
dist.destroy_process_group()
