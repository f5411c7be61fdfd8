"""Points the global generators of `random`, NumPy and torch at one sample or batch."""

import random
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from rankwise._import_hook import after_import

_TWISTER_BYTES = 624 * 4


def torch_generator() -> Any:
    """The CPU's, or None if torch has not been imported."""
    return getattr(sys.modules.get("torch"), "default_generator", None)


class _LateTorch:
    """Stands in for torch's generator, in case a sample is what first imports torch."""

    def __init__(self) -> None:
        self.seed: int | None = None
        self.state_at_import: Any = None

    def manual_seed(self, seed: int) -> None:
        if generator := torch_generator():
            generator.manual_seed(seed)
        elif self.seed is None:
            after_import("torch", self._catch_up)
        self.seed = seed

    def _catch_up(self) -> None:
        if self.seed is not None:
            self.state_at_import = torch_generator().get_state()
            torch_generator().manual_seed(self.seed)


_late_torch = _LateTorch()


class Twister(NamedTuple):
    """How to seed a Mersenne Twister, and the addresses of its state, or 0; see data_seeding.h."""

    seed: Callable[[int], object]
    words: int = 0
    position: int = 0


def _python_twister() -> Twister:
    generator = getattr(random.seed, "__self__", None)
    if type(generator) is not random.Random or sys.getsizeof(generator) < _TWISTER_BYTES:
        return Twister(random.seed)
    position = id(generator) + object.__basicsize__
    return Twister(random.seed, position + 4, position)


def _numpy_twister() -> Twister:
    generator = np.random.get_bit_generator()
    if type(generator) is not np.random.MT19937:
        return Twister(np.random.seed)
    words = generator.ctypes.state_address
    return Twister(np.random.seed, words, words + _TWISTER_BYTES)


class Generators:
    """The three libraries as they are now, for one batch."""

    def __init__(self) -> None:
        self.python, self.numpy = _python_twister(), _numpy_twister()
        # torch.manual_seed would take a hundred times as long, and would move the GPUs' generators.
        self.seed_torch = (torch_generator() or _late_torch).manual_seed

    def seed(self, seeds: Sequence[int]) -> None:
        self.python.seed(seeds[0])
        self.numpy.seed(seeds[1])
        self.seed_torch(seeds[2])


def get_states() -> tuple[Any, ...]:
    generator = torch_generator()
    return random.getstate(), np.random.get_state(legacy=False), generator and generator.get_state()


def set_states(states: tuple[Any, ...]) -> None:
    random.setstate(states[0])
    np.random.set_state(states[1])
    torch_state = _late_torch.state_at_import if states[2] is None else states[2]
    if torch_state is not None:
        torch_generator().set_state(torch_state)


@contextmanager
def generators_kept() -> Iterator[None]:
    """Puts the trainer's generators back where they were."""
    states = get_states()
    try:
        yield
    finally:
        _late_torch.seed = None
        set_states(states)
