"""`stateful_probe.py DIR STEPS snapshots|saves|none`: DDP on 315 MB of state, for timing a fault.

Each rank appends the time, the step and its wait to DIR/steps-RANK. With `saves`, it saves every 20
steps. The last rank kills itself once it has done the step that DIR/kill names.
"""

import os
import signal
import sys
import time
from pathlib import Path

import torch
from transformer import network

import rankwise
import rankwise.torch


class Text(torch.utils.data.Dataset):
    def __len__(self):
        return 10**6

    def __getitem__(self, index):
        return torch.randint(16384, (17,))


folder, total_steps, mode = Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
state = rankwise.ProcessState()
rankwise.torch.init_process_group()
rankwise.set_seed(1)
model = torch.nn.parallel.DistributedDataParallel(network())
optimizer = torch.optim.AdamW(model.parameters(), fused=True)
rankwise.seed_per_rank()
loader = rankwise.torch.DataLoader(Text(), 1, shuffle=True, num_workers=1)
checkpoints = rankwise.Checkpoints(folder / "checkpoints" if mode == "saves" else None)
checkpoints.track(loader)
checkpoints.track(model, "model")
checkpoints.track(optimizer, "optimizer")
saved = checkpoints.resume()
step = saved.step if saved else 0

for tokens in loader:
    loss = torch.nn.functional.cross_entropy(
        model(tokens[:, :-1]).flatten(0, 1), tokens[:, 1:].flatten()
    )
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    step += 1
    state.report(step, loss=loss)
    stepped = time.time()
    if mode == "snapshots":
        checkpoints.snapshot(step)
    elif mode == "saves" and step % 20 == 0:
        with checkpoints.save(step):
            pass
    with (folder / f"steps-{state.rank}").open("a") as steps:
        print(stepped, step, time.time() - stepped, file=steps)
    if step >= total_steps:
        break
    kill = folder / "kill"
    if state.is_last_process and kill.exists() and kill.read_text() == str(step):
        kill.unlink()
        (folder / "killed").write_text(str(time.time()))
        os.kill(os.getpid(), signal.SIGKILL)
torch.distributed.destroy_process_group()
