"""A compiled model that logs the time of each step to FOLDER/steps, and kills itself on request.

Usage: compiled_probe.py FOLDER KILLS [gpt]. With "gpt", the model is of GPT-2's size.
"""

import os
import signal
import sys
import time

import torch

import rankwise

folder, kills, is_large = sys.argv[1], int(sys.argv[2]), sys.argv[3:] == ["gpt"]
state = rankwise.ProcessState()
rankwise.torch.init_process_group()
torch.manual_seed(0)
with torch.device(state.device):
    if is_large:
        layer = torch.nn.TransformerEncoderLayer(768, 12, 3072, batch_first=True)
        model, batch = torch.nn.TransformerEncoder(layer, 12), torch.randn(8, 512, 768)
    else:
        parts = [torch.nn.Linear(64, 64), torch.nn.GELU(), torch.nn.LayerNorm(64)]
        model, batch = torch.nn.Sequential(*parts, torch.nn.Linear(64, 8)), torch.randn(32, 64)
optimizer = torch.optim.AdamW(model.parameters())
compiled = torch.compile(torch.nn.parallel.DistributedDataParallel(model))
checkpoints = rankwise.Checkpoints(None, snapshot_every=1)
checkpoints.track(model, "model")
checkpoints.track(optimizer, "optimizer")
saved = checkpoints.resume()
began = None
for step in range(saved.step + 1 if saved else 1, 10**9):
    loss = compiled(batch).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    state.report(step, loss=loss)
    if state.is_main_process:
        with open(f"{folder}/steps", "a") as file:
            print(time.time(), state.attempt, file=file)
    checkpoints.snapshot(step)
    began = began or time.monotonic()
    # A real job trains for long enough that the first attempt's imports have been learned.
    if kills and time.monotonic() - began > (15 if state.attempt == 0 else 1.5):
        if state.attempt == kills:
            break
        os.kill(os.getpid(), signal.SIGKILL)
    if state.should_stop():
        break
    time.sleep(0.02)
