"""Sends an np.memmap, or a view of one, as the place of its file."""

import contextlib
import mmap
import os
import weakref
from typing import Any, NamedTuple

import numpy as np


class _File(NamedTuple):
    """The trainer's descriptor leads to the file that it mapped, whatever is under its name now."""

    path: str
    inode: int
    trainers_descriptor: str


_files: weakref.WeakKeyDictionary[mmap.mmap, _File | None] = weakref.WeakKeyDictionary()
_mappings: weakref.WeakValueDictionary[object, Any] = weakref.WeakValueDictionary()


class MappedArrays:
    """For one pickle."""

    def __init__(self) -> None:
        self._names: dict[int, tuple[str, int]] = {}
        self._descriptors: dict[str, list[str]] = {}

    def reduce(self, array: Any, root: Any) -> Any:
        """As Pickler.reducer_override. `root` is the last array in the chain of its bases."""
        if not (isinstance(root, np.memmap) and isinstance(root.base, mmap.mmap) and array.size):
            return NotImplemented
        if root.mode == "c":  # which may differ from its file
            return NotImplemented
        if root.base not in _files:
            _files[root.base] = self._find_file(root)
        if (file := _files[root.base]) is None:
            return NotImplemented
        span = (file, "r" if root.mode == "r" else "r+", root.offset, root.nbytes)
        start = array.ctypes.data - root.ctypes.data
        return _map_again, (span, array.shape, array.dtype, start, array.strides)

    def _find_file(self, root: Any) -> _File | None:
        if not self._names:
            self._look_around()
        start = root.ctypes.data - root.offset % mmap.ALLOCATIONGRANULARITY
        name, inode = self._names.get(start, ("", 0))
        # Several can have one name only if they were removed from it. An overlay's inodes differ.
        found = [(os.stat(path).st_ino, path) for path in self._descriptors.get(name, [])]
        if len({number for number, _ in found}) > 1:
            found = [entry for entry in found if entry[0] == inode]
        path = os.fspath(root.filename or "")
        if found:
            return _File(path, *found[0])
        return _File(path, os.stat(path).st_ino, path) if os.path.isfile(path) else None

    def _look_around(self) -> None:
        with open("/proc/self/maps", errors="surrogateescape") as maps:
            for fields in (line.rstrip("\n").split(maxsplit=5) for line in maps):
                self._names[int(fields[0].partition("-")[0], 16)] = (fields[-1], int(fields[4]))
        for entry in os.scandir(f"/proc/{os.getpid()}/fd"):
            with contextlib.suppress(OSError):
                self._descriptors.setdefault(os.readlink(entry), []).append(entry.path)


def _map_again(
    span: tuple[_File, Any, int, int],
    shape: tuple[int, ...],
    dtype: Any,
    start: int,
    strides: tuple[int, ...],
) -> Any:
    # A dataset may hold thousands of views, and each mapping takes a descriptor.
    mapping = _mappings.get(span)
    if mapping is None:
        file, mode, offset, size = span
        mapping = _mappings[span] = np.memmap(_path_to(file), np.uint8, mode, offset, (size,))
    return np.ndarray(shape, dtype, mapping, start, strides)


def _path_to(file: _File) -> str:
    for path in (file.path, file.trainers_descriptor):
        with contextlib.suppress(OSError):
            if os.stat(path).st_ino == file.inode:
                return path
    raise OSError(f"{file.path} was replaced or removed after the trainer mapped it")
