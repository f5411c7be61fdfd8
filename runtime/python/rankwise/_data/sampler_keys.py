"""The keys that samplers give, and the numbers that stand for them."""

import copy
import hashlib
import itertools
import numbers
import operator
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import cloudpickle

from rankwise._core import DataError


class Batched:
    """A sampler's keys, in lists. `shape` has a `batch_size` and `drop_last`, which may change."""

    def __init__(self, sampler: Any, shape: Any) -> None:
        self.sampler = sampler
        self._shape = shape

    def __len__(self) -> int:
        size, least = self._sizes()
        return (len(self.sampler) + size - least) // size

    def __iter__(self) -> Iterator[list[Any]]:
        return self.of(keys_of(self.sampler))

    def of(self, keys: Iterator[Any]) -> Iterator[list[Any]]:
        size, least = self._sizes()
        while len(batch := list(itertools.islice(keys, size))) >= least:
            yield batch

    def _sizes(self) -> tuple[int, int]:
        size = self._shape.batch_size or 1
        return size, size if self._shape.drop_last else 1


def keys_of(sampler: Iterable[Any]) -> Iterator[Any]:
    """Can be iterated again without rewinding a sampler that is its own iterator."""
    return itertools.chain(sampler)


def as_batched(batch_sampler: Any) -> Any:
    """torch's plain BatchSampler is no more than its sampler, which can then be resumed by key."""
    torch_data = sys.modules.get("torch.utils.data")
    if torch_data and type(batch_sampler) is torch_data.BatchSampler:
        return Batched(batch_sampler.sampler, batch_sampler)
    return batch_sampler


def is_distributed_sampler(sampler: Any) -> bool:
    torch_data = sys.modules.get("torch.utils.data")
    method = getattr(type(sampler), "__iter__", None)
    return torch_data is not None and method is torch_data.DistributedSampler.__iter__


def dealt_from(sampler: Any, offset: int, rank: int, replicas: int) -> list[int]:
    """What a DistributedSampler of that rank would give if its order began at `offset`."""
    whole = copy.copy(sampler)
    whole.rank, whole.num_replicas = 0, 1
    whole.num_samples = whole.total_size = len(sampler.dataset)
    order = list(whole)
    rest = order[offset:]
    count = len(rest) // replicas if sampler.drop_last else -(-len(rest) // replicas)
    padded = itertools.chain(rest, itertools.cycle(order))
    return list(itertools.islice(padded, rank, count * replicas, replicas))


def are_indices(keys: list[Any]) -> bool:
    """Whether they travel as they are in a task's indices."""
    return set(map(type, keys)) == {int} and min(keys) >= 0 and max(keys) < 2**63


def stand_ins(keys: list[Any]) -> list[int]:
    return keys if are_indices(keys) else list(map(_stand_in, keys))


def native_index(key: Any, size: int) -> int:
    """The sample that `source[key]` would read. The reader itself refuses one past the end."""
    try:
        index = operator.index(key)
    except TypeError:
        raise DataError(f"this dataset's keys are whole numbers, got {key!r:.200}") from None
    if not -size <= index < 2**63:
        raise DataError(f"sample {index} is outside a dataset of {size}")
    return index + size if index < 0 else index


def _is_index(key: object) -> bool:
    return isinstance(key, int | numbers.Integral) and 0 <= int(key) < 2**63


def _stand_in(key: Any) -> int:
    plain = key.tolist() if hasattr(key, "tolist") else key
    if _is_index(plain):
        return int(plain)
    readable = isinstance(plain, str | bytes | numbers.Number | tuple | list)
    data = repr(plain).encode() if readable else cloudpickle.dumps(plain)
    return int.from_bytes(hashlib.blake2b(data, digest_size=8).digest(), "little")
