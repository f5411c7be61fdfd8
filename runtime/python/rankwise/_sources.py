"""Datasets over memory-mapped files. A loader's workers read them without running Python."""

from __future__ import annotations

import itertools
import operator
import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from rankwise import _core
from rankwise._core import ConfigError

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

    Arrays = dict[str, NDArray[Any]]
    Path = str | os.PathLike[str]
    Paths = Path | Iterable[Path]

__all__ = ["ArrayDataset", "BlendedDataset", "TarDataset", "TokenDataset"]


def _files(paths: Paths) -> list[str]:
    """Fixes the files now, so that workers read the same ones wherever and whenever they start."""
    listed = [paths] if isinstance(paths, str | bytes | os.PathLike) else paths
    matches = _core.expand_paths([os.fsdecode(path) for path in listed])
    return [os.path.join(os.getcwd(), path) for path in matches]


def _position(index: int, size: int) -> int:
    if not -size <= operator.index(index) < size:
        raise IndexError(f"there is no sample {index} in a dataset of {size}")
    return operator.index(index) % size


def _dtype_name(dtype: DTypeLike) -> str:
    import numpy as np

    try:
        resolved = np.dtype(dtype)
    except TypeError as error:
        raise ConfigError(f'dtype must be an integer type such as "uint16": {error}') from None
    return resolved.name if resolved.isnative else resolved.str


class _Source:
    def __init__(self, native: _core.Dataset) -> None:
        self._native = native
        self._size = native.size()

    def __len__(self) -> int:
        return self._size

    def _read(self, index: int) -> Arrays:
        """A batch of one."""
        return self._native.read([_position(index, self._size)])


class TokenDataset(_Source):
    """Windows of `seq_len` + 1 tokens, as int64 arrays, from raw, llm.c, .npy or Megatron files.

    Raw files need `dtype`. Windows start `stride` tokens apart, by default `seq_len`, and none
    spans two files. `format` is "auto", "raw", "llm.c", "npy" or "megatron".
    """

    def __init__(
        self,
        path: Paths,
        seq_len: int,
        dtype: DTypeLike | None = None,
        *,
        stride: int | None = None,
        format: str = "auto",
    ) -> None:
        self.seq_len = operator.index(seq_len)
        config = {"path": _files(path), "seq_len": self.seq_len, "format": format}
        if dtype is not None:
            config["dtype"] = _dtype_name(dtype)
        if stride is not None:
            config["stride"] = operator.index(stride)
        super().__init__(_core.token_dataset(config))

    def __getitem__(self, index: int) -> NDArray[Any]:
        window: NDArray[Any] = self._read(index)["tokens"][0]
        return window

    def _finish_batch(self, arrays: Arrays) -> Any:
        return arrays["tokens"]


class ArrayDataset(_Source):
    """The rows of .npy and IDX files, which may be gzipped. Each argument is one array's path.

    Positional arguments give tuples, as torch's TensorDataset does, and keywords give dicts.
    """

    def __init__(self, /, *paths: Paths, **named_paths: Paths) -> None:
        if paths and named_paths:
            raise ConfigError("give ArrayDataset its paths all by position or all by name")
        by_name = named_paths or {str(i): path for i, path in enumerate(paths)}
        self._names = list(by_name)
        self._as_dict = bool(named_paths)
        super().__init__(_core.array_dataset({k: _files(path) for k, path in by_name.items()}))

    def __getitem__(self, index: int) -> Any:
        return self._finish_batch({name: rows[0] for name, rows in self._read(index).items()})

    def _finish_batch(self, arrays: Arrays) -> Any:
        ordered = {name: arrays[name] for name in self._names}
        return ordered if self._as_dict else tuple(ordered.values())


class TarDataset(_Source):
    """The samples of WebDataset tar shards: dicts of "__key__" and each extension's bytes."""

    def __init__(self, path: Paths) -> None:
        super().__init__(_core.tar_dataset({"path": _files(path)}))

    def __getitem__(self, index: int) -> dict[str, Any]:
        return {name: values[0] for name, values in self._finish_batch(self._read(index)).items()}

    def _finish_batch(self, arrays: Arrays) -> dict[str, list[Any]]:
        batch: dict[str, list[Any]] = {}
        for name, joined in arrays.items():
            if "/" not in name:
                bounds = itertools.pairwise(arrays[f"{name}/offsets"].tolist())
                batch[name] = [joined[start:end].tobytes() for start, end in bounds]
        batch["__key__"] = [key.decode(errors="surrogateescape") for key in batch["__key__"]]
        return batch


class BlendedDataset:
    """Map-style datasets, interleaved by weight with no table.

    `size` defaults to the sum of their lengths. A source that is too small for its share repeats,
    and one that is too large is thinned evenly, to other samples in each epoch of a loader.
    `counts` has each source's number of samples.
    """

    def __init__(
        self, sources: Sequence[Any], weights: Iterable[float], size: int | None = None
    ) -> None:
        self._sources = list(sources)
        shares = [float(weight) for weight in weights]
        self._plan = _core.BlendPlan([len(source) for source in self._sources], shares, size)
        self.counts = self._plan.counts()
        if all(_stacks_natively(source) for source in self._sources):
            natives = [source._native for source in self._sources]
            self._native = _core.blended_dataset(natives, shares, len(self))

    def __len__(self) -> int:
        return self._plan.size()

    def __getitem__(self, index: int) -> Any:
        source, position = self._plan.locate(_position(index, len(self)))
        return self._sources[source][position]

    def _finish_batch(self, arrays: Arrays) -> Any:
        return self._sources[0]._finish_batch(arrays)


def _stacks_natively(source: object) -> bool:
    """Subclasses may change samples in Python, and those of tar shards cannot be stacked."""
    return type(source) in (TokenDataset, ArrayDataset, BlendedDataset) and hasattr(
        source, "_native"
    )
