"""Datasets for the loader's tests."""

import json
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


def assert_same(ours, theirs):
    """Batches are equal in their types too."""
    assert type(ours) is type(theirs)
    if hasattr(ours, "dtype"):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        if hasattr(ours, "layout"):
            assert ours.layout == theirs.layout
            ours, theirs = ours.to_dense().resolve_conj(), theirs.to_dense().resolve_conj()
        assert ours.tolist() == theirs.tolist()
    elif isinstance(ours, dict):
        assert_same(list(ours.items()), list(theirs.items()))
    elif isinstance(ours, list | tuple):
        for one, other in zip(ours, theirs, strict=True):
            assert_same(one, other)
    else:
        assert ours == theirs


def interrupted(make, stop, epochs=1):
    """The batches of a run that goes on in a new loader, through JSON, after `stop` of them."""
    batches, loader = [], make()
    for resumed in (False, True):
        for epoch in range(loader.epoch, epochs):
            loader.set_epoch(epoch)
            for batch in loader:
                batches.append(batch)
                if len(batches) == stop and not resumed:
                    break
            else:
                continue
            break
        if not resumed:
            state, loader = json.dumps(loader.state_dict()), make()
            loader.load_state_dict(json.loads(state))
    return batches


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
