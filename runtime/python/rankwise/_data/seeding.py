"""Points the global generators of `random`, NumPy and torch at one sample or batch."""

import random
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

Seeder = Callable[[Sequence[int]], None]


def torch_generator() -> Any:
    """The CPU's, or None if torch has not been imported."""
    return getattr(sys.modules.get("torch"), "default_generator", None)


def make_seeder() -> Seeder:
    """Seeds the libraries that are imported now, each with one of three numbers."""
    generator = torch_generator()
    # torch.manual_seed would take a hundred times as long, and would move the GPUs' generators.
    seed_torch = generator.manual_seed if generator else int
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
        if generator:
            generator.set_state(torch_state)
