"""torch's default collation, straight into a worker's shared memory."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils.data import default_convert
from torch.utils.data._utils.collate import collate, default_collate_fn_map

from rankwise._core import LoaderJob
from rankwise._data.collate import NumpyBatches, stack


class TorchBatches(NumpyBatches):
    def collate(self, samples: list[Any], slot: LoaderJob | None) -> Any:
        by_type: dict[Any, Any] = {
            **default_collate_fn_map,
            torch.Tensor: partial(_stack_tensors, slot),
            np.ndarray: partial(_stack_arrays, slot),
        }
        return collate(samples, collate_fn_map=by_type)

    def convert(self, sample: Any) -> Any:
        return default_convert(sample)  # type: ignore[no-untyped-call]

    def from_native(self, batch: Any) -> Any:
        if isinstance(batch, np.ndarray):
            return torch.from_numpy(batch)
        if isinstance(batch, dict):
            return {key: self.from_native(value) for key, value in batch.items()}
        return [self.from_native(value) for value in batch] if isinstance(batch, tuple) else batch


def _stack_arrays(slot: LoaderJob | None, arrays: Sequence[Any], **_: object) -> Any:
    stacked = stack(arrays, slot)
    if isinstance(stacked, list):
        return [torch.from_numpy(np.array(array)) for array in stacked]
    return torch.from_numpy(stacked)


def _stack_tensors(slot: LoaderJob | None, tensors: list[torch.Tensor], **_: object) -> Any:
    first = tensors[0]
    if len({tensor.shape for tensor in tensors}) > 1:
        return list(tensors)
    plain = (torch.Tensor, first.dtype, torch.strided, False)
    if (
        slot is None
        or first.numel() == 0
        or first.is_quantized
        or any((type(t), t.dtype, t.layout, t.requires_grad) != plain for t in tensors)
    ):
        return torch.stack(tensors)
    memory = slot.allocate(len(tensors) * first.numel() * first.element_size())
    out = torch.frombuffer(memory, dtype=first.dtype).view(len(tensors), *first.shape)
    return torch.stack(tensors, out=out)
