"""Pickles a dataset's NumPy arrays with as few copies of their bytes as can be."""

import mmap
import os
import weakref
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

_mappings: weakref.WeakValueDictionary[object, Any] = weakref.WeakValueDictionary()


def reduce_array(array: Any) -> Any:
    """As Pickler.reducer_override."""
    if (reduced := _reduce_mapped(array)) is not NotImplemented:
        return reduced
    if array.flags.forc:
        return np.asarray(array).__reduce_ex__(5)
    # Sliding windows overlap, and would grow by the length of a window if they were copied.
    size, strides = array.itemsize, array.strides
    if not array.dtype.hasobject and all(step >= 0 and step % size == 0 for step in strides):
        span = 1 + sum((n - 1) * step for n, step in zip(array.shape, strides, strict=True)) // size
        if span < array.size:
            return as_strided, (as_strided(array, (span,), (size,)), array.shape, strides)
    return np.array(array).__reduce_ex__(5)  # NumPy hands out only contiguous buffers


def _reduce_mapped(array: Any) -> Any:
    """An np.memmap, or a view of one, travels as the name of its file."""
    root = array
    while hasattr(root.base, "base"):
        root = root.base
    if not (isinstance(root, np.memmap) and isinstance(root.base, mmap.mmap) and array.size):
        return NotImplemented
    # A copy-on-write mapping may differ from its file.
    if root.mode == "c" or root.filename is None or not os.path.isfile(root.filename):
        return NotImplemented
    start = array.ctypes.data - root.ctypes.data
    file = (os.fspath(root.filename), "r" if root.mode == "r" else "r+", root.offset, root.nbytes)
    return _map_again, (file, array.shape, array.dtype, start, array.strides)


def _map_again(
    file: tuple[str, Any, int, int],
    shape: tuple[int, ...],
    dtype: Any,
    start: int,
    strides: tuple[int, ...],
) -> Any:
    path, mode, offset, size = file
    key = (file, os.stat(path).st_ino)
    # A dataset may hold thousands of views, and each mapping takes a descriptor.
    mapping = _mappings.get(key)
    if mapping is None:
        mapping = _mappings[key] = np.memmap(path, np.uint8, mode, offset, (size,))
    return np.ndarray(shape, dtype, mapping, start, strides)
