"""Pickles torch tensors as buffers, which can then lie in shared memory."""

import pickle
import sys
from typing import Any

import numpy as np


def reduce_tensor(value: Any) -> Any:
    """As Pickler.reducer_override. What is more than a plain tensor is left to torch."""
    torch: Any = sys.modules.get("torch")
    if not isinstance(value, getattr(torch, "Tensor", ())):
        return NotImplemented
    if value.device.type not in ("cpu", "meta"):
        raise TypeError(f"workers see no GPU, and a tensor is on {value.device}")
    if type(value) is not torch.Tensor or not _is_plain(value, torch):
        return NotImplemented
    order = None
    if not value.is_contiguous():  # such as channels_last, which should stay so
        order = sorted(range(value.dim()), key=value.stride, reverse=True)
        value = value.permute(order).contiguous()
    data = value.as_strided((value.numel(),), (1,)).view(torch.uint8).numpy()
    return _rebuild, (pickle.PickleBuffer(data), value.dtype, tuple(value.shape), order)


def _is_plain(tensor: Any, torch: Any) -> bool:
    return (
        tensor.layout is torch.strided
        and not (tensor.requires_grad or tensor.is_quantized or tensor.is_nested or tensor.is_meta)
        and not (tensor.is_conj() or tensor.is_neg() or vars(tensor))
        and tensor.numel() > 0
    )


def _rebuild(data: Any, dtype: Any, shape: tuple[int, ...], order: list[int] | None) -> Any:
    import torch

    tensor = torch.from_numpy(np.frombuffer(data, np.uint8)).view(dtype).view(shape)
    return tensor if order is None else tensor.permute([order.index(i) for i in range(len(order))])
