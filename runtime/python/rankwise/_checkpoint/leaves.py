"""What arrays and tensors become on their way to C++ and back."""

from collections.abc import Callable
from typing import Any, NamedTuple

from rankwise._core import TensorInfo

# What tagged JSON holds as it is.
PLAIN = frozenset({type(None), bool, int, str})


class Unsavable(Exception):
    """Its message completes "... cannot be saved: it is"."""


class Memory(NamedTuple):
    """Contiguous bytes in host memory, valid while `owner` lives."""

    owner: object
    address: int
    size: int


class Source(NamedTuple):
    """A tensor to save. `memory` may make a copy, so it is called for one at a time."""

    info: TensorInfo
    memory: Callable[[], Memory]
    # The same bytes where they lie, for a tensor on a GPU.
    on_gpu: Callable[[], Memory] | None = None


class Target(NamedTuple):
    """A tensor to restore. C++ fills `memory`; any `finish` then copies that into `value`."""

    value: Any
    info: TensorInfo
    memory: Memory
    finish: Callable[[], object] | None = None
