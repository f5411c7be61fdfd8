"""The second promise: what the last release has stored opens whole."""

import os
import subprocess
import sys

import pytest
from harness import release

pytestmark = pytest.mark.timeout(1800)  # the first builds that release

# It stores a checkpoint, and apart from it a loader's state and the generators', after 7 steps. If
# it finds them it goes on from those of the kind that it is told. It prints its later steps.
PROGRAM = """
import json, pathlib, random, sys
import numpy as np, torch
import rankwise

class Noisy:
    def __len__(self):
        return 96
    def __getitem__(self, index):
        return index, np.random.random()

state = rankwise.ProcessState()
rankwise.set_seed(5)
rankwise.seed_per_rank()
loader = rankwise.DataLoader(Noisy(), 4, shuffle=True, num_workers=1)
checkpoints = rankwise.Checkpoints("checkpoints")
checkpoints.track(loader)
own, step = pathlib.Path(f"states-{state.rank}.json"), 0
if sys.argv[1] == "checkpoint":
    saved = checkpoints.resume()
    step = saved.step
    assert (saved.path / "model").read_text() == "weights"
elif sys.argv[1] == "states":
    step, position, generators = json.loads(own.read_text())
    loader.load_state_dict(position)
    rankwise.load_rng_state_dict(generators)
for indices, noise in loader:
    draws = random.random(), np.random.random(), torch.rand(1).item()
    step += 1
    if step > 7:
        print(state.rank, step, indices.tolist(), noise.tolist(), draws)
    elif step == 7:
        own.write_text(json.dumps([step, loader.state_dict(), rankwise.rng_state_dict()]))
        with checkpoints.save(step) as path:
            if state.is_main_process:
                (path / "model").write_text("weights")
"""


def test_a_checkpoint_and_the_states_of_loaders_and_generators_resume_exactly(tmp_path):
    (tmp_path / "train.py").write_text(PROGRAM)

    def later_steps(start, variables):
        command = ["rankwise", "run", "--nproc-per-node=2", sys.executable, "train.py", start]
        output = subprocess.check_output(
            command, cwd=tmp_path, env=os.environ | variables, text=True
        )
        return sorted(output.splitlines())

    undisturbed = later_steps("afresh", release.variables())
    assert len(undisturbed) == 2 * 5
    assert later_steps("checkpoint", {}) == later_steps("states", {}) == undisturbed
