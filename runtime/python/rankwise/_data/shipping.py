"""Takes a dataset to the workers, in one block of shared memory that they all map.

The block holds the large buffers, the pickle, the pickled Surroundings, a table of their places,
and the table's length.
"""

import contextlib
import functools
import gc
import io
import mmap
import os
import pickle
import sys
import types
import weakref
from collections.abc import Iterator
from typing import Any, BinaryIO

import cloudpickle
import numpy as np

from rankwise import _core
from rankwise._core import ConfigError
from rankwise._data import surroundings
from rankwise._data.arrays import SHARED_BYTES, ArrayReducer
from rankwise._data.modules import home_of, libraries_behind
from rankwise._data.tensors import is_tensor

_ALIGNMENT = 64

# The trainer's classes that travelled as code, so that a batch can bring back their instances.
_shipped_classes: weakref.WeakValueDictionary[int, type] = weakref.WeakValueDictionary()


def shipped_class(token: int) -> type:
    return _shipped_classes[token]


def _can_import(module: types.ModuleType) -> bool:
    """False for one that was loaded from a path, as pytest and some config systems do."""
    if not str(getattr(module, "__file__", "")).endswith(".py"):
        return True
    return _can_find(module.__name__.partition(".")[0], tuple(sys.path))


@functools.lru_cache(maxsize=256)
def _can_find(package: str, _path: tuple[str, ...]) -> bool:
    return any(finder.find_spec(package, None) for finder in sys.meta_path)


class _DatasetPickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO) -> None:
        self.arrays = ArrayReducer()
        self.buffers: list[pickle.PickleBuffer] = []
        self.classes: list[tuple[type, int]] = []
        self.by_value: list[types.ModuleType] = []
        self.modules: set[str] = set()
        self._seen = {"__main__", *cloudpickle.list_registry_pickle_by_value()}
        buffers = self.buffers

        def keep_in_band(buffer: pickle.PickleBuffer) -> bool:
            if memoryview(buffer).nbytes < SHARED_BYTES:
                return True
            buffers.append(buffer)
            return False

        super().__init__(file, protocol=5, buffer_callback=keep_in_band)

    def reducer_override(self, value: Any) -> Any:
        if type(value) in (np.ndarray, np.memmap):
            return self.arrays.reduce_array(value)
        if is_tensor(value):
            return self.arrays.reduce_tensor(value)
        if type(value) is _core.Dataset:
            return _reopened, (pickle.dumps(value), value.size(), *value.marks())
        if isinstance(value, type | types.FunctionType | types.ModuleType):
            self.modules.add(str(home_of(value)))
        if not isinstance(value, type | types.FunctionType):
            return NotImplemented
        self._check_module(value.__module__)
        reduced = super().reducer_override(value)
        if reduced is not NotImplemented and isinstance(value, type):
            _shipped_classes[id(value)] = value
            self.classes.append((value, id(value)))
        return reduced

    def _check_module(self, name: str) -> None:
        if name not in self._seen:
            self._seen.add(name)
            if (module := sys.modules.get(name)) and not _can_import(module):
                cloudpickle.register_pickle_by_value(module)
                self.by_value.append(module)


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """It would walk a large dataset's objects again and again, and find no garbage."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _reopened(pickled: bytes, size: int, contents: int, inodes: int) -> Any:
    source = pickle.loads(pickled)
    source.require_same(size, contents, inodes)
    return source


class Shipment:
    """A value as it is now. Its large buffers are still the value's own."""

    def __init__(self, value: object) -> None:
        stream = io.BytesIO()
        pickler = _DatasetPickler(stream)
        try:
            with _collector_paused():
                pickler.dump((value, pickler.classes))  # the list fills as the value is pickled
        except Exception as error:
            raise ConfigError(
                f"cannot send the dataset, collate_fn or worker_init_fn to the workers: {error}. "
                'Open files and connections on first use, or pass multiprocessing_context="fork".'
            ) from error
        finally:
            for module in pickler.by_value:
                cloudpickle.unregister_pickle_by_value(module)
        small = pickler.arrays.small
        self._parts = [
            *(memoryview(small.data) if b is small.stand_in else b.raw() for b in pickler.buffers),
            stream.getbuffer(),
            memoryview(pickle.dumps(surroundings.trainers_surroundings())),
        ]
        self._modules = pickler.modules

    def libraries(self) -> list[str]:
        return libraries_behind(self._modules)

    def digest(self) -> int:
        return functools.reduce(lambda hashed, part: _core.hash_bytes(part, hashed), self._parts, 0)

    def write_block(self) -> BinaryIO:
        """For the caller to close."""
        places = []
        with open(_core.make_shared_memory(), "wb") as block:
            for part in self._parts:
                block.write(bytes(-block.tell() % _ALIGNMENT))
                places.append(slice(block.tell(), block.tell() + part.nbytes))
                block.write(part)
            table = pickle.dumps(places)
            block.write(table + len(table).to_bytes(8, "little"))
            return open(os.dup(block.fileno()), "rb", buffering=0)


def map_block(descriptor: int) -> mmap.mmap:
    # Private, as after a fork: a worker that writes to an array gets its own copy of the page.
    return mmap.mmap(descriptor, 0, access=mmap.ACCESS_COPY)


def unpack(mapping: mmap.mmap) -> tuple[Any, dict[type, int]]:
    """The value, and the token of each class that travelled as code."""
    block = memoryview(mapping)
    table = block[-8 - int.from_bytes(block[-8:], "little") : -8]
    *buffers, stream, around = (block[place] for place in pickle.loads(table))
    surroundings.adopt(pickle.loads(around))
    with _collector_paused():
        value, classes = pickle.loads(stream, buffers=buffers)
    return value, dict(classes)
