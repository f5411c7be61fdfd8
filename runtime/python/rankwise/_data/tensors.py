"""Pickles torch tensors as buffers, which can then lie in shared memory."""

import pickle
import sys
from typing import Any

import numpy as np


def is_tensor(value: object) -> bool:
    """Without importing torch."""
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def reduce_tensor(value: Any) -> Any:
    """As Pickler.reducer_override. What is more than a plain tensor is left to torch."""
    torch: Any = sys.modules.get("torch")
    if not is_tensor(value):
        return NotImplemented
    if value.device.type not in ("cpu", "meta"):
        raise TypeError(f"workers see no GPU, and a tensor is on {value.device}")
    if not is_plain(value):
        return NotImplemented
    # Strides are kept unless they leave gaps: channels_last stays so, and windows still overlap.
    span = 1 + sum((n - 1) * step for n, step in zip(value.shape, value.stride(), strict=True))
    if span > value.numel():
        value, span = value.contiguous(), value.numel()
    data = value.as_strided((span,), (1,)).view(torch.uint8).numpy()
    return _rebuild, (pickle.PickleBuffer(data), value.dtype, tuple(value.shape), value.stride())


def is_plain(tensor: Any) -> bool:
    torch: Any = sys.modules["torch"]
    return (
        type(tensor) is torch.Tensor
        and tensor.is_cpu
        and tensor.layout is torch.strided
        and not (tensor.requires_grad or tensor.is_quantized or tensor.is_nested)
        and not (tensor.is_conj() or tensor.is_neg() or vars(tensor))
        and tensor.numel() > 0
    )


def _rebuild(data: Any, dtype: Any, shape: tuple[int, ...], strides: tuple[int, ...]) -> Any:
    import torch

    return torch.from_numpy(np.frombuffer(data, np.uint8)).view(dtype).as_strided(shape, strides)
