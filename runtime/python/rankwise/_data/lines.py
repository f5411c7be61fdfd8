"""Chooses where a loader's batches are made, and how they are read."""

import contextlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, BinaryIO

from rankwise import _core
from rankwise._core import ConfigError, DataError, LoaderPipeline
from rankwise._data.fetch import fetcher
from rankwise._data.pool import ForkedPool, WorkerPool
from rankwise._data.results import read_batch
from rankwise._data.seeding import generators_kept
from rankwise._data.shipping import Shipment
from rankwise._data.stream_randomness import StreamRandomness
from rankwise._data.work import Work
from rankwise._state import ProcessState


@dataclass
class Line:
    pipeline: LoaderPipeline
    read: Callable[[Any], Any]
    """From the arrays that the pipeline delivers to the user's batch."""
    take_cause: Callable[[], BaseException | None] = lambda: None
    """The exception behind a DataError, if it was raised in this process."""


def is_native(work: Work) -> bool:
    """Whether no Python has a say in the batches."""
    kind = type(work.dataset)
    methods = (getattr(kind, name, None) for name in ("__len__", "__getitem__", "__getitems__"))
    return (
        all(str(getattr(m, "__module__", "")).startswith("rankwise.") for m in methods if m)
        and isinstance(getattr(work.dataset, "_native", None), _core.Dataset)
        and not (work.iterable or work.collate_fn or work.worker_init_fn or work.batch_size is None)
    )


class Lines:
    """Opens one loader's lines, each of which gives the workers a fresh copy of the dataset."""

    def __init__(
        self, pool: WorkerPool | ForkedPool | None, prefetch: int | None, timeout: float | None
    ) -> None:
        self.pool = pool
        self._limits = (prefetch, timeout)
        self._block: BinaryIO | None = None
        self._digest = 0
        self._libraries: list[str] = []
        self._has_warned = False

    def __del__(self) -> None:
        if self._block:
            self._block.close()

    def pack(self, work: Work) -> bool:
        """Call it before `open`. Returns whether the workers' copy is out of date."""
        if not isinstance(self.pool, WorkerPool) or is_native(work):
            return False
        _core.require_may_start_workers()
        try:
            shipment = Shipment(work)
        except ConfigError as error:
            if self._block is None:
                raise
            # Most likely the trainer has read a sample, and so opened a file that workers open too.
            if not self._has_warned:
                ProcessState().log("warning", f"workers keep the dataset as it was: {error}")
            self._has_warned = True
            return False
        digest = shipment.digest()
        if self._block and digest == self._digest:
            return False
        with self._block or contextlib.nullcontext():
            self._block, self._digest = shipment.write_block(), digest
        self._libraries = shipment.libraries()
        return True

    def open(self, work: Work) -> Line:
        pool = self.pool
        if pool is None:
            return _inline(work)
        workers = (
            pool.fork(work) if isinstance(pool, ForkedPool) else pool._started(self._libraries)
        )
        if is_native(work):
            return _native(
                work, LoaderPipeline.native(workers, work.dataset._native, *self._limits)
            )
        block = os.dup(self._block.fileno()) if self._block else _core.make_shared_memory()
        return Line(LoaderPipeline.python(workers, block, *self._limits), read_batch)


def _native(work: Work, pipeline: LoaderPipeline) -> Line:
    finish, convert = work.dataset._finish_batch, work.batches.from_native
    return Line(pipeline, lambda arrays: convert(finish(arrays)))


def _inline(work: Work) -> Line:
    if is_native(work):
        return _native(work, LoaderPipeline.native_inline(work.dataset._native))
    producer = _InlineProducer(work)
    return Line(LoaderPipeline.python_inline(producer), producer.take_batch, producer.take_cause)


class _InlineProducer:
    """Hands the batch over as it is, so that without workers nothing needs to be picklable."""

    def __init__(self, work: Work) -> None:
        self._fetch = fetcher(work, 0, StreamRandomness())
        self._batch: Any = None
        self._cause: BaseException | None = None

    def __call__(self, job: _core.LoaderJob) -> None:
        try:
            with generators_kept():
                self._batch = self._fetch(job, None)
        except DataError as error:
            self._cause = error.__cause__
            raise

    def take_batch(self, arrays: object) -> Any:
        batch, self._batch = self._batch, None
        return batch

    def take_cause(self) -> BaseException | None:
        cause, self._cause = self._cause, None
        return cause
