"""What the scenarios of both frameworks share. They run as ranks, one after another in one launch.

A scenario runs twice. The second time, a rank is killed in every attempt's second step, so that the
training resumes from every one of its steps.
"""

import hashlib
import json
import os
import random
import signal
import sys
import traceback
import warnings
from pathlib import Path

import numpy as np
import torch

import rankwise

STATE = rankwise.ProcessState()
ON_A_GPU = STATE.backend == "nccl"
warnings.simplefilter("ignore")


class Noisy(torch.utils.data.Dataset):
    """Each sample draws from all three libraries."""

    def __init__(self, size=22, noise=0.1):
        self.size, self.noise = size, noise

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        noise = torch.randn(4) + random.random() + np.random.random()
        return {"x": torch.arange(4.0).add(index).sin() + self.noise * noise, "labels": index % 3}


class Stream(torch.utils.data.IterableDataset):
    def __iter__(self):
        samples = Noisy()
        return (samples[index] for index in torch.randperm(len(samples)).tolist())


def layers(dropout=0.2):
    return torch.nn.Sequential(
        torch.nn.Linear(4, 8), torch.nn.Dropout(dropout), torch.nn.Tanh(), torch.nn.Linear(8, 3)
    )


def digest(model):
    whole = (getattr(p, "full_tensor", p.detach)().detach() for p in model.parameters())
    return hashlib.sha256(b"".join(part.cpu().numpy().tobytes() for part in whole)).hexdigest()


class Run:
    def __init__(self, name, mode):
        self.folder, self.mode, self.steps = Path(name, mode), mode, set()

    def attach(self, trainer):
        if self.mode != "plain":
            rankwise.attach(trainer, rankwise.Checkpoints(self.folder / "ours", snapshot_every=1))
        return trainer

    def in_step(self, step):
        self.steps.add(step)
        if self.mode == "killed" and len(self.steps) == 2 and STATE.is_last_process:
            with open(self.folder / "kills", "a") as file:
                print(step, file=file)
            os.kill(os.getpid(), signal.SIGKILL)


def main(scenarios):
    for name in sys.argv[1:]:
        for mode in ("whole", "plain" if name == "unchanged" else "killed"):
            run = Run(name, mode)
            result = run.folder / "result.json"
            if STATE.broadcast(result.exists()):
                continue
            run.folder.mkdir(parents=True, exist_ok=True)
            try:
                outcome = scenarios[name](run)
            except Exception:
                outcome = {"error": traceback.format_exc()}
            outcome = STATE.all_gather(outcome)
            if STATE.is_main_process:
                result.write_text(json.dumps(outcome))
            STATE.wait_for_everyone()
