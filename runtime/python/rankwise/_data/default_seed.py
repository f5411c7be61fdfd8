"""Tells loader_seed.h of torch's seed."""

import functools
import sys
from typing import Any

from rankwise import _core
from rankwise._data.replicas import torch_group
from rankwise._data.seeding import torch_generator

_calls = 0
_is_counting = False


def note_torch_seed() -> None:
    """Call it before anything that may give a loader its seed."""
    if generator := torch_generator():
        _count_calls(sys.modules["torch"])
        # Ranks that only torch.distributed knows of may each have a seed of their own.
        is_alone = (torch_group() or (0, 1))[1] == 1
        _core.set_framework_seed(generator.initial_seed() if is_alone else 0, _calls * is_alone)


def _count_calls(torch: Any) -> None:
    """Loaders leave torch's generator where it is, so its state cannot tell of a second seeding."""
    global _is_counting
    if _is_counting or isinstance(torch.manual_seed, functools.partial):  # inside a stream
        return
    _is_counting, manual_seed = True, torch.manual_seed

    @functools.wraps(manual_seed)
    def counted(seed: Any) -> Any:
        global _calls
        _calls += 1
        return manual_seed(seed)

    torch.manual_seed = counted
