"""The global generators, as one worker's copy of an iterable dataset sees them."""

import contextlib
import functools
import random
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from rankwise._data.seeding import Generators, get_states, set_states


class StreamRandomness:
    """Each batch is seeded by its number, except in a library that the dataset has seeded itself.

    That one goes on from batch to batch, as under torch. A dataset may count on it, for example to
    have all workers draw one shuffle and cut it up.
    """

    def __init__(self) -> None:
        self._seeded_by_dataset: set[int] = set()
        self._seeded_for_good: set[int] | None = None
        self._states: tuple[Any, ...] = ()

    @contextlib.contextmanager
    def seeded(self, seeds: Sequence[int], follows_dataset: bool = True) -> Iterator[None]:
        Generators().seed(seeds)
        if own := self._seeded_by_dataset if follows_dataset else None:
            set_states(
                tuple(self._states[i] if i in own else s for i, s in enumerate(get_states()))
            )
        names = [(random, "seed"), (np.random, "seed"), (sys.modules.get("torch"), "manual_seed")]
        originals = [(module, name, getattr(module, name)) for module, name in names if module]
        for library, (module, name, seed) in enumerate(originals):
            setattr(module, name, functools.partial(self._seed, library, seed))
        try:
            yield
        finally:
            for original in originals:
                setattr(*original)
            self._states = get_states() if self._seeded_by_dataset else ()

    def begin_pass(self) -> None:
        """What was seeded before the first pass, by `worker_init_fn`, goes on through all."""
        if self._seeded_for_good is None:
            self._seeded_for_good = set(self._seeded_by_dataset)
        self._seeded_by_dataset = set(self._seeded_for_good)

    def _seed(self, library: int, seed: Any, *arguments: Any, **named: Any) -> Any:
        self._seeded_by_dataset.add(library)
        return seed(*arguments, **named)


def positions() -> object:
    """Changes with any draw."""
    python, numpy, torch = get_states()
    return python, repr(numpy["state"].get("pos")), torch is None or torch.numpy().tobytes()
