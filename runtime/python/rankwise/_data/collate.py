"""The form of a loader's batches, and the default collation into NumPy arrays."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rankwise._core import LoaderJob
from rankwise._data.tensors import is_tensor

_NUMBERS = (int, float, complex, np.number, np.bool_)


class NumpyBatches:
    """What differs between rankwise.DataLoader and rankwise.torch.DataLoader."""

    def collate(self, samples: list[Any], slot: LoaderJob | None) -> Any:
        """`slot` has memory that reaches the consumer without another copy."""
        return _collate(samples, slot)

    def convert(self, sample: Any) -> Any:
        """For a sample that is delivered alone."""
        return sample

    def from_native(self, batch: Any) -> Any:
        """For a native source's batch, which holds NumPy arrays."""
        return batch


def stack(arrays: Sequence[Any], slot: LoaderJob | None) -> Any:
    """One array with a new first axis, or a list if the shapes differ."""
    if slot and (stacked := _stack_alike(arrays, slot)) is not None:
        return stacked
    arrays = [np.asarray(array) for array in arrays]
    if len({array.shape for array in arrays}) > 1:
        return arrays
    dtype = np.result_type(*{array.dtype for array in arrays})
    if slot is None or dtype.kind not in "biufc":
        return np.stack(arrays)
    shape = (len(arrays), *arrays[0].shape)
    stacked = np.ndarray(shape, dtype, slot.allocate(len(arrays) * arrays[0].size * dtype.itemsize))
    for row, array in enumerate(arrays):
        stacked[row] = array
    return stacked


def _stack_alike(arrays: Sequence[Any], slot: LoaderJob) -> Any:
    first = arrays[0]
    if set(map(type, arrays)) != {np.ndarray} or first.dtype.kind not in "biufc":
        return None
    memory = slot.stack(list(arrays)) if first.dtype.isnative and first.size else None
    return memory and np.ndarray((len(arrays), *first.shape), first.dtype, memory)


def _collate(values: Sequence[Any], slot: LoaderJob | None) -> Any:
    first = values[0]
    if isinstance(first, np.ndarray) or is_tensor(first):
        return stack(values, slot)
    if isinstance(first, _NUMBERS):
        return np.array(values)
    if isinstance(first, Mapping):
        return {key: _collate([v[key] for v in values], slot) for key in _same_keys(values)}
    if isinstance(first, tuple):
        columns = [_collate(column, slot) for column in zip(*values, strict=True)]
        return type(first)(*columns) if hasattr(first, "_fields") else tuple(columns)
    if isinstance(first, list) and _are_lists_of_numbers(values):
        return stack([np.array(value) for value in values], slot)
    if isinstance(first, list) and first and _are_equally_long(values):
        return [_collate(column, slot) for column in zip(*values, strict=True)]
    return list(values)


def _are_lists_of_numbers(lists: Sequence[list[Any]]) -> bool:
    return all(issubclass(kind, _NUMBERS) for items in lists for kind in set(map(type, items)))


def _are_equally_long(lists: Sequence[list[Any]]) -> bool:
    return len({len(items) for items in lists}) == 1


def _same_keys(mappings: Sequence[Mapping[Any, Any]]) -> list[Any]:
    keys = mappings[0].keys()
    for mapping in mappings:
        if mapping.keys() != keys:
            raise ValueError(f"one sample has the keys {list(keys)}, another {list(mapping)}")
    return list(keys)
