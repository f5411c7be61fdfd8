"""Pickles an array that lies in a file as that file's name, so that its bytes are never copied."""

import mmap
import os
import weakref
from typing import Any

import numpy as np

_mappings: weakref.WeakValueDictionary[object, Any] = weakref.WeakValueDictionary()


def reduce_mapped(array: Any) -> Any:
    """As Pickler.reducer_override, for an np.memmap or a view of one."""
    root = array
    while isinstance(root.base, np.ndarray):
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
