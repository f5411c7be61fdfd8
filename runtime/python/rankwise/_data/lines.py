"""Chooses where a loader's batches are made, and how they are read."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rankwise import _core
from rankwise._core import DataError, LoaderPipeline
from rankwise._data.fetch import Work
from rankwise._data.pool import WorkerPool
from rankwise._data.results import read_batch
from rankwise._data.seeding import generators_kept
from rankwise._data.shipping import pack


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


def open_line(
    work: Work, pool: WorkerPool | None, prefetch: int | None, timeout: float | None
) -> Line:
    if is_native(work):
        native, finish, convert = work.dataset._native, work.dataset._finish_batch, work.batches
        pipeline = (
            LoaderPipeline.native(pool._started(), native, prefetch, timeout)
            if pool
            else LoaderPipeline.native_inline(native)
        )
        return Line(pipeline, lambda arrays: convert.from_native(finish(arrays)))
    if pool is None:
        producer = _InlineProducer(work)
        return Line(
            LoaderPipeline.python_inline(producer), producer.take_batch, producer.take_cause
        )
    workers = pool._started()
    return Line(LoaderPipeline.python(workers, pack(work), prefetch, timeout), read_batch)


class _InlineProducer:
    """Hands the batch over as it is, so that without workers nothing needs to be picklable."""

    def __init__(self, work: Work) -> None:
        self._fetch = work.fetcher(0)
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
