"""Datasets for the loader's tests."""

import random
from pathlib import Path

import numpy as np


class Made:
    """Sample i is make(i)."""

    def __init__(self, size, make):
        self.size, self.make = size, make

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        return self.make(index)


def noisy(size):
    return Made(size, lambda index: (index, random.random(), np.random.rand()))


def rows(batch):
    """A batch of tuples, as plain tuples again."""
    return list(zip(*(column.tolist() for column in batch), strict=True))


def epochs(loader, count=1):
    return [rows(batch) for _ in range(count) for batch in loader]


def first_time(marker):
    """True in only one of the processes that ask."""
    try:
        Path(marker).touch(exist_ok=False)
    except FileExistsError:
        return False
    return True
