"""The trainer's side of a sampler or a batch sampler."""

import contextlib
import itertools
import marshal
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

import cloudpickle

from rankwise import _core
from rankwise._checkpoint.inline import from_plain, to_plain
from rankwise._core import LoaderCursor, LoaderPipeline
from rankwise._data import sampler_keys
from rankwise._data.feeds import Delivery, PythonFeed
from rankwise._data.replicas import this_replica
from rankwise._data.sampler_randomness import GlobalDraws, own_states, rank_salt, set_own_states

_SAMPLER_STREAM = 2**64 - 1  # among the ids that seed batches


def describe_generators(states: list[Any]) -> dict[str, Any]:
    return {"generators": to_plain(states, "the sampler")} if states else {}


def adopt_generators(batch_sampler: Any, progress: dict[str, Any]) -> None:
    if "generators" in progress:
        set_own_states(batch_sampler, from_plain(progress["generators"], "the sampler"))


class SamplerFeed(PythonFeed):
    """A resume draws the epoch's keys again, and checks a digest of those delivered."""

    def __init__(
        self, cursor: LoaderCursor, pipeline: LoaderPipeline, batch_sampler: Any, native_size: Any
    ) -> None:
        """`native_size` is the dataset's size if it is read without Python, which takes no keys."""
        super().__init__(cursor, pipeline)
        self._native_size = native_size
        self._batch_sampler = batch_sampler
        self._sampler: Any = (
            batch_sampler.sampler if isinstance(batch_sampler, sampler_keys.Batched) else None
        )
        self._batches: Iterator[Iterable[Any]] = iter(())
        self._drawn: deque[list[Any]] = deque()
        # For each task in the pipeline: where it ends in the epoch, its size, and the digest there.
        self._spans: deque[tuple[int, int, int]] = deque()
        self._submitted = self._submitted_digest = self._digest = 0
        # How much of a DistributedSampler's order a job of another size has used.
        self._offset = 0

    def seek(self) -> None:
        self._pipeline.cancel()
        self._spans.clear()
        self._drawn.clear()
        self._place = self._find_place()
        progress = self._cursor.progress() or {}
        if progress.get("epoch") != self._cursor.epoch:
            self._begin(rank_salt(), 0, self._cursor.samples)
        elif reason := self._resume(progress):
            self._cursor.begin_again(reason)
            self._begin(rank_salt(), 0, 0)
        self._digest = self._submitted_digest
        self._top_up(self._pipeline.capacity())

    def progress(self) -> Any:
        """For an iteration that is under way."""
        return {
            "epoch": self._cursor.epoch,
            "digest": self._digest,
            "salt": self._salt,
            "offset": self._offset,
            "place": list(self._place),
            **describe_generators(self._first_states),
        }

    def _find_place(self) -> tuple[int, int]:
        if sampler_keys.is_distributed_sampler(sampler := self._sampler):
            return sampler.rank, sampler.num_replicas
        return this_replica()

    def _resume(self, progress: dict[str, Any]) -> str | None:
        """Returns why it cannot."""
        samples, offset, (rank, replicas) = (
            self._cursor.samples,
            progress["offset"],
            progress["place"],
        )
        digest = None
        if replicas == self._place[1]:
            adopt_generators(self._batch_sampler, progress)
            self._begin(progress["salt"], offset, samples)
            digest = self._submitted_digest
        elif sampler_keys.is_distributed_sampler(self._sampler):
            self._begin(rank_salt(), offset + samples * replicas, 0)
            delivered = sampler_keys.dealt_from(self._sampler, offset, rank, replicas)[:samples]
            digest = _core.hash_numbers(delivered, 0)
        else:
            return f"its sampler was one of {replicas}, and is now one of {self._place[1]}"
        return None if digest == progress["digest"] else "the sampler does not repeat its order"

    def _begin(self, salt: int, offset: int, skipped: int) -> None:
        cursor = self._cursor
        self._salt, self._offset = salt, offset
        self._first_states = own_states(self._batch_sampler)
        self._submitted = self._submitted_digest = 0
        draws = GlobalDraws(_core.batch_seeds(cursor.seed, cursor.epoch, [_SAMPLER_STREAM, salt]))
        self._drawing = contextlib.nullcontext if cursor.is_upgraded_epoch else draws.in_use
        with self._drawing():
            self._batches = self._batches_after(skipped)
        if self._submitted > skipped and not cursor.progress():
            raise self._inside_a_batch()

    def _batches_after(self, skipped: int) -> Iterator[Iterable[Any]]:
        if self._sampler is None:
            batches = sampler_keys.keys_of(self._batch_sampler)
            while self._submitted < skipped and (batch := next(batches, None)) is not None:
                self._count(sampler_keys.stand_ins(list(batch)))
            return batches
        sampler = self._sampler
        keys = sampler_keys.keys_of(
            sampler_keys.dealt_from(sampler, self._offset, *self._place)
            if self._offset
            else sampler
        )
        while some := list(itertools.islice(keys, min(skipped - self._submitted, 1 << 16))):
            self._count(sampler_keys.stand_ins(some))
        rest: Iterator[Iterable[Any]] = self._batch_sampler.of(keys)
        return rest

    def _count(self, numbers: list[int]) -> None:
        self._submitted += len(numbers)
        self._submitted_digest = _core.hash_numbers(numbers, self._submitted_digest)

    def _top_up(self, size: int) -> None:
        while self._pipeline.size() < size:
            if not self._drawn:
                with self._drawing():  # which costs more than a batch of keys
                    some = itertools.islice(self._batches, self._pipeline.capacity())
                    self._drawn.extend(map(list, some))
            if not self._drawn:
                return
            self._submit(self._drawn.popleft())

    def _submit(self, keys: list[Any]) -> None:
        indices, (rank, replicas) = sampler_keys.stand_ins(keys), self._place
        first = self._offset + self._submitted * replicas + rank
        self._count(indices)
        if self._native_size is not None:
            indices, details = (
                [sampler_keys.native_index(key, self._native_size) for key in keys],
                b"",
            )
        else:
            by_place = range(first, first + len(keys) * replicas, replicas)
            draws = indices if self._cursor.is_upgraded_epoch else list(by_place)
            details = marshal.dumps(
                (draws, b"" if sampler_keys.are_indices(keys) else cloudpickle.dumps(keys))
            )
        self._pipeline.submit(self._cursor, indices, details)
        self._spans.append((self._submitted, len(keys), self._submitted_digest))

    def _next(self) -> Delivery | None:
        # One more than it should hold afterwards, which also tells whether this batch is the last.
        self._top_up(self._pipeline.capacity() + 1)
        while len(self._spans) > self._pipeline.size():
            self._spans.popleft()  # delivered, or failed
        if not self._spans:
            return None
        end, count, digest = self._spans[0]
        arrays = self._pipeline.take()
        self._digest = digest
        self._cursor.deliver(end if self._pipeline.size() else None)
        return arrays, count
