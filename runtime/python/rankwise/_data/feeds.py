"""What _core.LoaderFeed is to the loader's own order, for orders that only Python can tell."""

import hashlib
import itertools
import numbers
import operator
import time
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

import cloudpickle

from rankwise._core import ConfigError, DataError, LoaderCursor, LoaderPipeline

Delivery = tuple[Any, int]
"""A batch's arrays, and its number of samples."""


class PythonFeed:
    def __init__(self, cursor: LoaderCursor, pipeline: LoaderPipeline, seed: int) -> None:
        self._cursor = cursor
        self._pipeline = pipeline
        self._seed = seed

    def seek(self) -> None:
        raise NotImplementedError

    def _next(self) -> Delivery | None:
        raise NotImplementedError

    def next(self) -> Delivery | None:
        if not self._cursor.iterating:
            return None
        start, delivery = time.perf_counter_ns(), None
        try:
            delivery = self._next()
        finally:
            self._cursor.count_wait(time.perf_counter_ns() - start, delivery is not None)
        if delivery is None:
            self._cursor.finish_epoch()
        return delivery

    def _was_delivered(self, end: int, count: int) -> bool:
        """Whether a batch precedes the loaded state."""
        if end - count < self._cursor.samples < end:
            raise ConfigError(
                f"cannot resume at sample {self._cursor.samples}, which is inside a batch: "
                "this loader does not make the batches of the one that saved the state"
            )
        return end <= self._cursor.samples


class Batched:
    """A sampler's keys, in lists."""

    def __init__(self, sampler: Any, size: int, drop_last: bool) -> None:
        self.sampler = sampler
        self._size = size
        self._least = size if drop_last else 1

    def __len__(self) -> int:
        return (len(self.sampler) + self._size - self._least) // self._size

    def after(self, skipped: int) -> Iterator[list[Any]]:
        keys = itertools.islice(self.sampler, skipped, None)
        while len(batch := list(itertools.islice(keys, self._size))) >= self._least:
            yield batch

    def __iter__(self) -> Iterator[list[Any]]:
        return self.after(0)


def _is_index(key: object) -> bool:
    return isinstance(key, int | numbers.Integral) and 0 <= int(key) < 2**63


def _stand_in(key: Any) -> int:
    """The number that seeds a key's sample."""
    plain = key.tolist() if hasattr(key, "tolist") else key
    if _is_index(plain):
        return int(plain)
    readable = isinstance(plain, str | bytes | numbers.Number | tuple | list)
    data = repr(plain).encode() if readable else cloudpickle.dumps(plain)
    return int.from_bytes(hashlib.blake2b(data, digest_size=8).digest(), "little")


def _native_index(key: Any, size: int) -> int:
    """The sample that `source[key]` would read. The reader itself refuses one past the end."""
    try:
        index = operator.index(key)
    except TypeError:
        raise DataError(f"this dataset's keys are whole numbers, got {key!r:.200}") from None
    if not -size <= index < 2**63:
        raise DataError(f"sample {index} is outside a dataset of {size}")
    return index + size if index < 0 else index


class SamplerFeed(PythonFeed):
    """`native_size` is the dataset's size if it is read without Python, which takes no keys."""

    def __init__(
        self,
        cursor: LoaderCursor,
        pipeline: LoaderPipeline,
        seed: int,
        batch_sampler: Iterable[Iterable[Any]],
        native_size: int | None,
    ) -> None:
        super().__init__(cursor, pipeline, seed)
        self._native_size = native_size
        self._batch_sampler = batch_sampler
        self._batches: Iterator[Iterable[Any]] = iter(())
        self._submitted = 0
        # For each task in the pipeline, where it ends in the epoch and how many samples it has.
        self._spans: deque[tuple[int, int]] = deque()

    def seek(self) -> None:
        self._pipeline.cancel()
        self._spans.clear()
        if isinstance(self._batch_sampler, Batched):  # which can resume at another batch size
            self._submitted = self._cursor.samples
            self._batches = self._batch_sampler.after(self._submitted)
        else:
            self._submitted = 0
            self._batches = iter(self._batch_sampler)
        self._top_up(self._pipeline.capacity())

    def _top_up(self, size: int) -> None:
        while self._pipeline.size() < size and (batch := next(self._batches, None)) is not None:
            keys = list(batch)
            self._submitted += len(keys)
            if not keys or not self._was_delivered(self._submitted, len(keys)):
                self._submit(keys)

    def _submit(self, keys: list[Any]) -> None:
        if all(map(_is_index, keys)):
            indices, details = list(map(int, keys)), b""
        elif self._native_size is not None:
            indices, details = [_native_index(key, self._native_size) for key in keys], b""
        else:
            indices, details = list(map(_stand_in, keys)), cloudpickle.dumps(keys)
        self._pipeline.submit(self._seed, self._cursor.epoch, indices, details)
        self._spans.append((self._submitted, len(keys)))

    def _next(self) -> Delivery | None:
        # One more than it should hold afterwards, which also tells whether this batch is the last.
        self._top_up(self._pipeline.capacity() + 1)
        while len(self._spans) > self._pipeline.size():
            self._spans.popleft()  # delivered, or failed
        if not self._spans:
            return None
        end, count = self._spans[0]
        arrays = self._pipeline.take()
        if self._pipeline.size():
            self._cursor.advance_to(end)
        else:
            self._cursor.finish_epoch()
        return arrays, count


class StreamFeed(PythonFeed):
    """Takes one batch from each worker's iterator in turn, until all have ended."""

    def __init__(
        self, cursor: LoaderCursor, pipeline: LoaderPipeline, seed: int, workers: int
    ) -> None:
        super().__init__(cursor, pipeline, seed)
        self._workers = workers
        self._turns: deque[int] = deque()
        # The number of the next batch to order from each worker that has not ended.
        self._numbers: dict[int, int] = {}
        self._seen = 0

    def seek(self) -> None:
        self._pipeline.cancel()
        self._turns.clear()
        self._numbers = dict.fromkeys(range(self._workers), 0)
        self._seen = 0
        for turn in range(self._pipeline.capacity()):
            self._order(turn % self._workers)

    def _order(self, worker: int) -> None:
        if worker in self._numbers:
            details = str(self._numbers[worker]).encode()
            self._pipeline.submit(self._seed, self._cursor.epoch, [], details, worker)
            self._numbers[worker] += 1
            self._turns.append(worker)

    def _replace_taken(self) -> None:
        while len(self._turns) > self._pipeline.size():
            self._order(self._turns.popleft())

    def _next(self) -> Delivery | None:
        self._replace_taken()
        while self._numbers:
            arrays = self._pipeline.take()
            count = int.from_bytes(arrays[0], "little")
            if count == 0:
                self._numbers.pop(self._turns[0], None)
            self._replace_taken()
            self._seen += count
            if count and not self._was_delivered(self._seen, count):
                self._cursor.advance_to(self._seen)
                return arrays, count
        return None
