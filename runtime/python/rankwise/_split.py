"""One rank's piece of a sequence, an array, a tensor, a Hugging Face Dataset, or a dict of them."""

import sys
from collections.abc import Callable, Mapping, Sequence
from types import ModuleType
from typing import Any, Generic, TypeVar

from rankwise._core import ConfigError

T = TypeVar("T")


class Split(Generic[T]):
    """Gives this rank's piece in a `with`. Its first `valid` items are data, the rest `padding`."""

    def __init__(self, items: T, share_of: Callable[[int], tuple[int, int, int]]) -> None:
        begin, self.valid, self.padding = share_of(_length(items))
        self.items: T = _take(items, begin, self.valid, self.padding)

    def __enter__(self) -> T:
        return self.items

    def __exit__(self, *_error: object) -> None:
        return None


def _length(items: Any) -> int:
    if isinstance(items, Mapping):
        lengths = {key: _length(value) for key, value in items.items()}
        if len(set(lengths.values())) > 1:
            raise ConfigError(f"the values of a dict to split must be equally long, got {lengths}")
        return next(iter(lengths.values()), 0)
    is_sequence = isinstance(items, Sequence) and not isinstance(items, str | bytes)
    if is_sequence or _is_table(items) or (_array_library(items) and items.ndim > 0):
        return len(items)
    raise TypeError(
        "split_between_processes takes a sequence, array, tensor, Dataset or dict of them, "
        f"got {type(items).__name__}"
    )


def _is_table(items: Any) -> bool:
    return isinstance(items, getattr(sys.modules.get("datasets"), "Dataset", ()))


def _array_library(items: Any) -> ModuleType | None:
    for name, array_type in (("numpy", "ndarray"), ("torch", "Tensor")):
        # A value cannot be of a library that is not imported.
        library = sys.modules.get(name)
        if isinstance(items, getattr(library, array_type, ())):
            return library
    return None


def _take(items: Any, begin: int, size: int, padding: int) -> Any:
    if isinstance(items, Mapping):
        return {key: _take(value, begin, size, padding) for key, value in items.items()}
    if library := _array_library(items):
        # Indexing by an array copies, so writing to the piece leaves the input alone.
        indices = library.arange(begin, begin + size + padding)
        indices[size:] = len(items) - 1
        return items[indices]
    if not isinstance(items, list | tuple | range):
        places = [*range(begin, begin + size), *[len(items) - 1] * padding]
        return items.select(places) if _is_table(items) else [items[place] for place in places]
    piece: Any = items[begin : begin + size]
    if isinstance(items, range):
        return [*piece, *[items[-1]] * padding] if padding else piece
    return piece + items[-1:] * padding
