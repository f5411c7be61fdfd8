"""A stock DDP script that never ends: `steady_probe.py DIR`.

After its first step, each rank appends the time and its pod's name to DIR/starts.
"""

import os
import sys
import time
from itertools import count
from pathlib import Path

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(64, 64))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for step in count():
    optimizer.zero_grad()
    model(torch.randn(8, 64)).sum().backward()
    optimizer.step()
    if step == 0:
        with Path(sys.argv[1], "starts").open("a") as starts:
            starts.write(f"{time.time():.3f} {os.environ['POD_NAME']}\n")
    time.sleep(0.05)
