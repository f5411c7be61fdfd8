"""Pickles a dataset's arrays and tensors with as few copies of their bytes as can be."""

import collections
import importlib
import os
import pickle
import sys
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from rankwise._data.mapped_arrays import MappedArrays
from rankwise._data.tensors import is_plain, reduce_tensor

SHARED_BYTES = 1024


class SmallArrays:
    """Their bytes end to end, because a buffer of its own would cost each more than it holds.

    It is pickled before it is complete, so as `stand_in`, which the pickler must swap for `data`.
    """

    def __init__(self) -> None:
        self.data = bytearray()
        self.stand_in = pickle.PickleBuffer(bytearray(SHARED_BYTES))
        self._shapes: dict[tuple[int, ...], tuple[int, ...]] = {}

    def __reduce__(self) -> Any:
        return np.frombuffer, (self.stand_in, np.uint8)

    def add(self, array: Any) -> Any:
        self.data += bytes(-len(self.data) % 16)
        start, shape = len(self.data), self._shapes.setdefault(array.shape, array.shape)
        self.data += array.tobytes()
        return np.ndarray, (shape, array.dtype, self, start)


class ArrayReducer:
    """For one pickle. Views are copied until that would cost more than half of what they view.

    From then on, that travels once, and they travel as places in it.
    """

    def __init__(self) -> None:
        self.small = SmallArrays()
        self._mapped = MappedArrays()
        self._copied_bytes: collections.Counter[tuple[int, int]] = collections.Counter()
        self._wholes: dict[int, Any] = {}

    def reduce_array(self, array: Any) -> Any:
        """As Pickler.reducer_override."""
        root = array
        while hasattr(root.base, "base"):
            root = root.base
        if (reduced := self._mapped.reduce(array, root)) is not NotImplemented:
            return reduced
        if array.dtype.hasobject or array.nbytes == 0:
            return np.asarray(array).__reduce_ex__(5)
        if root is not array and isinstance(root, np.ndarray) and root.flags.forc:
            start = array.ctypes.data - (address := root.ctypes.data)
            if self._has_outgrown(address, root.nbytes, array.nbytes) and not root.dtype.hasobject:
                return _view_of_array, (root, array.shape, array.dtype, start, array.strides)
        if array.nbytes < SHARED_BYTES:
            return self.small.add(array)
        return np.asarray(array).__reduce_ex__(5) if array.flags.forc else _reduce_strided(array)

    def reduce_tensor(self, tensor: Any) -> Any:
        if not is_plain(tensor):
            return reduce_tensor(tensor)
        storage = tensor.untyped_storage()
        layout = (tensor.dtype, tuple(tensor.shape), tensor.stride(), tensor.storage_offset())
        is_shared = storage.is_shared() and _has_descriptor(storage)
        is_view = tensor.nbytes != storage.nbytes()
        if is_shared or (
            is_view and self._has_outgrown(storage.data_ptr(), storage.nbytes(), tensor.nbytes)
        ):
            if storage.data_ptr() not in self._wholes:
                whole = _SharedStorage(storage) if is_shared else _bytes_of(storage)
                self._wholes[storage.data_ptr()] = whole
            return _view_of_tensor, (self._wholes[storage.data_ptr()], *layout)
        return reduce_tensor(tensor)

    def _has_outgrown(self, address: int, size: int, view_size: int) -> bool:
        self._copied_bytes[address, size] += view_size
        return 2 * self._copied_bytes[address, size] > size


def _reduce_strided(array: Any) -> Any:
    # Sliding windows overlap, and would grow by the length of a window if they were copied.
    size, strides = array.itemsize, array.strides
    if all(step >= 0 and step % size == 0 for step in strides):
        span = 1 + sum((n - 1) * step for n, step in zip(array.shape, strides, strict=True)) // size
        if span < array.size:
            return as_strided, (as_strided(array, (span,), (size,)), array.shape, strides)
    return np.array(array).__reduce_ex__(5)  # NumPy hands out only contiguous buffers


def _view_of_array(root: Any, shape: Any, dtype: Any, start: int, strides: Any) -> Any:
    return np.ndarray(shape, dtype, root, start, strides)


def _view_of_tensor(whole: Any, dtype: Any, shape: Any, strides: Any, offset: int) -> Any:
    return whole.new_empty(0, dtype=dtype).set_(whole.untyped_storage(), offset, shape, strides)


def _bytes_of(storage: Any) -> Any:
    torch: Any = sys.modules["torch"]
    return torch.empty(0, dtype=torch.uint8, device="cpu").set_(storage)


def _has_descriptor(storage: Any) -> bool:
    try:
        return bool(storage._get_shared_fd() >= 0)
    except RuntimeError:  # it has a name instead, under the strategy "file_system"
        return False


class _SharedStorage:
    """After `share_memory_()`, each side sees what the other writes."""

    def __init__(self, storage: Any) -> None:
        self._place = (f"/proc/{os.getpid()}/fd/{storage._get_shared_fd()}", storage.nbytes())

    def __reduce__(self) -> Any:
        return _open_shared, self._place


def _open_shared(path: str, size: int) -> Any:
    torch: Any = importlib.import_module("torch")
    with open(path, "r+b") as file:
        return _bytes_of(torch.UntypedStorage._new_shared_fd_cpu(file.fileno(), size))
