"""Rankwise for PyTorch. Importing this imports torch; importing `rankwise` does not."""

import importlib
from typing import TYPE_CHECKING, Any

from rankwise.torch._group import init_process_group

if TYPE_CHECKING:
    from rankwise.torch.data import DataLoader, get_worker_info

__all__ = ["DataLoader", "get_worker_info", "init_process_group"]


def __getattr__(name: str) -> Any:
    if name in __all__:
        return getattr(importlib.import_module("rankwise.torch.data"), name)
    raise AttributeError(f"module 'rankwise.torch' has no attribute {name!r}")
