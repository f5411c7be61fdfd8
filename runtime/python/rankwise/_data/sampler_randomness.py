"""Makes a sampler's order repeatable, whichever generators it draws from."""

import contextlib
import random
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from rankwise import _core
from rankwise._data.replicas import this_replica
from rankwise._data.seeding import (
    Generators,
    generators_kept,
    get_states,
    set_states,
    torch_generator,
)


class GlobalDraws:
    """What `random`, NumPy and torch give a sampler during one epoch."""

    def __init__(self, seeds: Sequence[int]) -> None:
        self._seeds = seeds
        self._states: tuple[Any, ...] | None = None

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        with generators_kept():
            set_states(self._states) if self._states else Generators().seed(self._seeds)
            try:
                yield
            finally:
                self._states = get_states()


def rank_salt() -> int:
    """Differs between ranks exactly if the trainer's draws do.

    Some scripts count on each rank's sampler drawing its own samples, and others on all drawing one
    order to cut up. Each has seeded its ranks to match.
    """
    replica, replicas = this_replica()
    tracker, generator = _core.Tracker.of_process(), torch_generator()
    if replicas == 1:
        return 0
    # A seed that torch chose by itself is longer than any that a program gives.
    if generator and generator.initial_seed() < 2**32:
        return int(generator.initial_seed())
    return tracker.host_seed if tracker.is_seeded else replica


def own_states(sampler: Any) -> list[Any]:
    return [get() for get, _ in _own_generators(sampler)]


def set_own_states(sampler: Any, states: list[Any]) -> None:
    generators = list(_own_generators(sampler))
    if len(generators) == len(states):  # else it is another sampler, which the digest will tell
        for (_, set_state), state in zip(generators, states, strict=True):
            set_state(state)


def _own_generators(sampler: Any, depth: int = 0) -> Iterator[tuple[Any, Any]]:
    """A getter and a setter for each that a sampler holds, or one that it wraps."""
    default = torch_generator()
    for name, value in getattr(sampler, "__dict__", {}).items():
        if isinstance(value, np.random.Generator):
            bits = value.bit_generator
            yield (lambda b=bits: b.state), (lambda state, b=bits: setattr(b, "state", state))
        elif type(value) is random.Random:
            yield value.getstate, value.setstate
        elif isinstance(value, np.random.RandomState) or (
            default and type(value) is type(default) and value is not default
        ):
            yield value.get_state, value.set_state
        elif "sampler" in name and depth < 4:
            yield from _own_generators(value, depth + 1)
