"""Prints a state of each loader from the middle of an epoch, and the rest of that epoch.

`expected.json` is what release 0.1.0 printed.
"""

import json
import random

import numpy as np
import torch

import rankwise
import rankwise.torch


class Noisy:
    def __init__(self, size=14):
        self.size = size

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        return np.array([index, random.random(), np.random.rand(), torch.rand(()).item()])


class Stream:
    def __iter__(self):
        worker = rankwise.get_worker_info().id
        return (np.array([worker, index, random.random()]) for index in range(5 + 3 * worker))


LOADERS = {
    "shuffled": lambda: rankwise.DataLoader(Noisy(), 3, True),
    "seeded": lambda: rankwise.DataLoader(Noisy(), 3, True, seed=9, num_workers=1),
    "generator": lambda: rankwise.torch.DataLoader(
        Noisy(), 3, True, generator=torch.Generator().manual_seed(4)
    ),
    "sampler": lambda: rankwise.DataLoader(Noisy(), 2, sampler=[3, 1, 4, 1, 5, 9, 5, 5]),
    "batch_sampler": lambda: rankwise.DataLoader(Noisy(), batch_sampler=[[2], [7, 1], [8, 2, 8]]),
    "stream": lambda: rankwise.DataLoader(Stream(), 2, num_workers=2),
    "blend": lambda: rankwise.DataLoader(
        rankwise.BlendedDataset([Noisy(4), Noisy(50)], [1, 1], 12), 3, True
    ),
}

if __name__ == "__main__":
    saved = {}
    for name, make in LOADERS.items():
        loader = make()
        loader.set_epoch(2)
        batches = iter(loader)
        next(batches), next(batches)
        saved[name] = {"state": loader.state_dict(), "rest": [batch.tolist() for batch in batches]}
    print(json.dumps(saved))
