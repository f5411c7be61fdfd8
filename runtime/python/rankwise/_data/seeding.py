"""Points the global generators of `random`, NumPy and torch at one sample or batch."""

import random
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from rankwise._import_hook import after_import

Seeder = Callable[[Sequence[int]], None]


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


def make_seeder() -> Seeder:
    """Seeds each library with one of three numbers."""
    # torch.manual_seed would take a hundred times as long, and would move the GPUs' generators.
    seed_torch = (torch_generator() or _late_torch).manual_seed
    seed_python, seed_numpy = random.seed, np.random.seed

    def seed(seeds: Sequence[int]) -> None:
        seed_python(seeds[0])
        seed_numpy(seeds[1])
        seed_torch(seeds[2])

    return seed


@contextmanager
def generators_kept() -> Iterator[None]:
    """Puts the trainer's generators back where they were."""
    generator = torch_generator()
    torch_state = generator.get_state() if generator else None
    python_state, numpy_state = random.getstate(), np.random.get_state(legacy=False)
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
        _late_torch.seed = None
        torch_state = torch_state if generator else _late_torch.state_at_import
        if torch_state is not None:
            torch_generator().set_state(torch_state)
