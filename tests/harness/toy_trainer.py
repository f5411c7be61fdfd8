"""`toy_trainer.py FOLDER STEPS`: a training run with no framework, so that it restarts at once.

Its weights depend on every sample, their order and each rank's generator. It works slowly, and
holds before its last step, until FOLDER/finish exists. It saves every five turns, which are
steps until it holds: saving one step again would open a new run, and look like a restart.
"""

import os
import sys
import time
from pathlib import Path

import numpy as np

import rankwise

SAMPLES, GLOBAL_BATCH = 1203, 8


class Noisy:
    def __len__(self):
        return SAMPLES

    def __getitem__(self, index):
        return index, np.random.random()


folder, total_steps = Path(sys.argv[1]), int(sys.argv[2])
state = rankwise.ProcessState()
state.should_stop()  # takes over SIGTERM
rankwise.set_seed()
rankwise.seed_per_rank()
loader = rankwise.DataLoader(Noisy(), GLOBAL_BATCH // state.world_size, shuffle=True, num_workers=1)
checkpoints = rankwise.Checkpoints(folder / "checkpoints")
checkpoints.track(loader)
weights, seen, step, turns = np.zeros(SAMPLES), np.zeros(SAMPLES, int), 0, 0
if saved := checkpoints.resume():
    stored = np.load(saved.path / "model.npz")
    weights, seen, step, turns = stored["weights"], stored["seen"], int(stored["step"]), saved.step


def batches():
    while True:
        for indices, noise in loader:
            yield indices[: loader.valid], noise[: loader.valid]


stream = batches()
me = (state.attempt, os.environ.get("RANKWISE_TOKEN"))
while step < total_steps:
    hurry = state.broadcast((folder / "finish").exists())
    if not hurry:
        time.sleep(0.05)
    if hurry or step < total_steps - 1:
        indices, noise = next(stream)
        for who, theirs, update in state.all_gather((me, indices, noise + np.random.random())):
            if who != me:
                (folder / "mixed-attempts").write_text(f"{me} met {who}")
            weights[theirs] = np.sin(weights[theirs] + update + weights.sum())
            seen[theirs] += 1
        step += 1
    state.report(step, total_steps)
    stopping = state.should_stop()
    turns += 1
    if stopping or (not hurry and turns % 5 == 0):
        with checkpoints.save(turns) as path:
            if state.is_main_process:
                np.savez(path / "model.npz", weights=weights, seen=seen, step=step)
    if stopping:
        sys.exit()
if state.is_main_process:
    np.savez(folder / "result.npz", weights=weights, seen=seen, world_size=state.world_size)
