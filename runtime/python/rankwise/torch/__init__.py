"""Rankwise for PyTorch. Importing this imports torch; importing `rankwise` does not."""

from rankwise._data import get_worker_info
from rankwise.torch import _accelerate, _lightning
from rankwise.torch._group import init_process_group
from rankwise.torch._loader import DataLoader
from rankwise.torch._recompute import checkpoint

__all__ = ["DataLoader", "checkpoint", "get_worker_info", "init_process_group"]

_accelerate.install()
_lightning.install()
