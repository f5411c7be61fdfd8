"""`chaos_trainer.py FOLDER torch|numpy [CHECKPOINTS]`: one epoch of a small network with momentum.

Its weights depend on every sample and on their order, and not on the world size. All of its state
is tracked, and kept only by snapshots. It works slowly, and holds before its last step, until
FOLDER/finish exists. Rank 0 keeps its attempt and its turns in FOLDER/at, and at the end writes
FOLDER/result.npz.
"""

import os
import sys
import time
from pathlib import Path

import numpy as np

import rankwise

STEPS, GLOBAL_BATCH, WIDTH = 2000, 12, 32


class Points:
    def __len__(self):
        return STEPS * GLOBAL_BATCH

    def __getitem__(self, index):
        return index, np.random.standard_normal(WIDTH)


class Arrays:
    def __init__(self, **arrays):
        vars(self).update(arrays)

    def state_dict(self):
        return vars(self)

    def load_state_dict(self, saved):
        vars(self).update({name: value.copy() for name, value in saved.items()})


class WithNumpy:
    """It restarts at once, so the faults come quickly."""

    def __init__(self):
        matrix = np.random.default_rng(3).standard_normal((WIDTH, WIDTH)) / WIDTH
        self.model = Arrays(matrix=matrix, momentum=np.zeros_like(matrix))
        checkpoints.track(self.model, "model", replicated=True)

    def learn(self, points):
        model = self.model
        output = np.tanh(points @ model.matrix)
        gradient = points.T @ ((output - points / 2) * (1 - output**2))
        model.momentum = 0.9 * model.momentum + sum(state.all_gather(gradient)) / GLOBAL_BATCH
        model.matrix = model.matrix - 0.01 * model.momentum

    def weights(self):
        return self.model.matrix


class WithTorch:
    def __init__(self):
        import torch

        import rankwise.torch

        rankwise.torch.init_process_group()
        torch.manual_seed(3)
        layers = [torch.nn.Linear(WIDTH, 64), torch.nn.Tanh(), torch.nn.Linear(64, WIDTH)]
        self.model = torch.nn.parallel.DistributedDataParallel(
            torch.nn.Sequential(*layers).double()
        )
        self.optimizer, self.tensor = torch.optim.AdamW(self.model.parameters()), torch.tensor
        checkpoints.track(self.model, "model")
        checkpoints.track(self.optimizer, "optimizer")

    def learn(self, points):
        batch = self.tensor(points)
        self.optimizer.zero_grad()
        (self.model(batch) - batch / 2).square().mean().backward()
        self.optimizer.step()

    def weights(self):
        return next(self.model.parameters()).detach().numpy()


def mark(turns):
    if state.is_main_process:
        partial = folder / f"at-{state.attempt}-{os.getpid()}"
        partial.write_text(f"{state.attempt} {turns}")
        partial.rename(folder / "at")


folder = Path(sys.argv[1])
state = rankwise.ProcessState()
state.should_stop()  # takes over SIGTERM
batch_size = GLOBAL_BATCH // state.world_size
loader = rankwise.DataLoader(Points(), batch_size, shuffle=True, num_workers=1, seed=3)
# The cluster's shared disk is a tmpfs, which looks as if it would die with the pod.
storage = sys.argv[3] if sys.argv[3:] else None
checkpoints = rankwise.Checkpoints(storage, persist_seconds=3, ephemeral=True)
learner = {"torch": WithTorch, "numpy": WithNumpy}[sys.argv[2]]()
checkpoints.track(loader)
tally = Arrays(seen=np.zeros(len(Points()), np.int32))
checkpoints.track(tally, "tally", replicated=True)
saved = checkpoints.resume()
step, turns, batches = saved.step if saved else 0, 0, iter(loader)
me = (state.attempt, os.environ.get("RANKWISE_TOKEN"))

while step < STEPS:
    hurry = state.broadcast((folder / "finish").exists())
    steps_on = hurry or step < STEPS - 1
    if steps_on:
        indices, points = next(batches)
        learner.learn(points)
        for who, theirs in state.all_gather((me, indices)):
            if who != me:
                (folder / "mixed-attempts").write_text(f"{me} met {who}")
            tally.seen[theirs] += 1
        step += 1
    state.report(step, STEPS)
    stopping = state.should_stop()
    if steps_on:
        checkpoints.snapshot(step)
    if stopping:
        sys.exit()
    if not hurry:
        mark(turns := turns + 1)
        time.sleep(0.15)
if state.is_main_process:
    np.savez(folder / "result.npz", weights=learner.weights(), seen=tally.seen)
