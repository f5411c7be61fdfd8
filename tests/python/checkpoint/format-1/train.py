"""`train.py DIRECTORY STEPS`: prints each rank's samples and draws, for STEPS steps after a resume.

Release 0.1.0 ran this on two ranks for 3 steps, and again until a kill in the save of step 6, which
left `checkpoints`. `expected-N.json` is what it then printed for 4 steps on N ranks.
"""

import itertools
import json
import os
import random
import signal
import sys

import numpy as np
import torch

import rankwise


class Plain:
    def __init__(self):
        self.state = {"$float": "text", "rank": state.rank, "steps": [], "rate": 1.0, "big": 2**63}

    def state_dict(self):
        return self.state

    def load_state_dict(self, saved):
        self.state = saved


state = rankwise.ProcessState()
rankwise.set_seed(5)
rankwise.seed_per_rank()
loader = rankwise.DataLoader(range(24), batch_size=6 // state.world_size, shuffle=True)
checkpoints = rankwise.Checkpoints(sys.argv[1], keep=2)
checkpoints.track(loader)
checkpoints.track(plain := Plain(), "plain")
saved = checkpoints.resume()
lines = [saved and [saved.run, saved.step, saved.world_size, (saved.path / "shards/1").read_text()]]
lines.append(json.dumps(plain.state))
batches = itertools.islice(
    itertools.chain.from_iterable(itertools.repeat(loader)), int(sys.argv[2])
)
for step, batch in enumerate(batches, saved.step + 1 if saved else 1):
    lines.append([batch.tolist(), random.random(), np.random.rand(), torch.rand(1).item()])
    plain.state["steps"].append(step)
    with checkpoints.save(step) as folder:
        (folder / "shards").mkdir(exist_ok=True)
        (folder / f"shards/{state.rank}").write_text(f"step {step}")
        if str(step) == os.environ.get("KILL_AT"):
            state.wait_for_everyone()
            os.kill(os.getpid(), signal.SIGKILL)
state.print(json.dumps(state.all_gather(lines)))
