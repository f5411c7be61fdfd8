"""Learns to tell spirals apart, and goes on from its last snapshot after any restart."""

import os

import torch
from corpus.spirals import spirals
from network.classifier import Classifier

import rankwise
import rankwise.torch

EPOCHS = 10_000

state = rankwise.ProcessState()
rankwise.torch.init_process_group()
rankwise.set_seed()  # replicas agree while the model is built
model = torch.nn.parallel.DistributedDataParallel(Classifier().to(state.device))
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
loader = rankwise.torch.DataLoader(spirals(), batch_size=64, shuffle=True)
rankwise.seed_per_rank()  # and differ from here on

checkpoints = rankwise.Checkpoints(os.environ.get("CHECKPOINTS"))  # None: in memory only
checkpoints.track(loader)
checkpoints.track(model, "model")
checkpoints.track(optimizer, "optimizer")
saved = checkpoints.resume()
step = saved.step if saved else 0
print(f"starting after step {step}")

for _ in range(loader.epoch, EPOCHS):
    for points, arms in loader:
        scores = model(points.to(state.device))
        loss = torch.nn.functional.cross_entropy(scores, arms.to(state.device))
        optimizer.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        optimizer.step()
        step += 1
        state.report(step, EPOCHS * len(loader), loss=loss)
        stopping = state.should_stop()  # true on every rank after a push or an eviction
        checkpoints.snapshot(step)
        if stopping:
            raise SystemExit
