"""Rankwise for PyTorch. Importing this imports torch; importing `rankwise` does not."""

from rankwise.torch._group import init_process_group
from rankwise.torch.data import DataLoader, get_worker_info

__all__ = ["DataLoader", "get_worker_info", "init_process_group"]
