"""Starts and ends `torch.distributed` around the function that `Parallel` runs."""

import sys


def start_torch_group() -> bool:
    """Starts `torch.distributed` if torch is imported. False unless this call made the group."""
    if "torch" not in sys.modules:
        return False
    import torch.distributed

    from rankwise.torch import init_process_group

    existed = torch.distributed.is_initialized()
    init_process_group()
    return not existed


def end_torch_group() -> None:
    import torch.distributed

    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()
