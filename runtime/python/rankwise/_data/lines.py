"""Chooses where a loader's batches are made, and how they are read."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rankwise import _core
from rankwise._core import ConfigError, DataError, LoaderPipeline
from rankwise._data.fetch import fetcher
from rankwise._data.pool import ForkedPool, WorkerPool
from rankwise._data.results import read_batch
from rankwise._data.seeding import generators_kept
from rankwise._data.shipping import Shipment
from rankwise._data.work import Work
from rankwise._state import ProcessState


@dataclass
class Line:
    pipeline: LoaderPipeline
    read: Callable[[Any], Any]
    """From the arrays that the pipeline delivers to the user's batch."""
    take_cause: Callable[[], BaseException | None] = lambda: None
    """The exception behind a DataError, if it was raised in this process."""
    shipped_digest: int | None = None
    """Of the Work as the workers got it, if changes to it are being watched for."""
    shares_tensors: bool = False


def is_native(work: Work) -> bool:
    """Whether no Python has a say in the batches."""
    kind = type(work.dataset)
    methods = (getattr(kind, name, None) for name in ("__len__", "__getitem__", "__getitems__"))
    return (
        all(str(getattr(m, "__module__", "")).startswith("rankwise.") for m in methods if m)
        and isinstance(getattr(work.dataset, "_native", None), _core.Dataset)
        and not (work.iterable or work.collate_fn or work.worker_init_fn or work.batch_size is None)
    )


def files_mark(dataset: Any, depth: int = 0) -> int:
    """Of the native sources in a dataset, also inside a Subset, a ConcatDataset or a blend."""
    members = getattr(dataset, "__dict__", {})
    if isinstance(native := members.get("_native"), _core.Dataset):
        return native.marks()[0]
    parts = members.get("datasets", members.get("_sources"))
    inner = parts if isinstance(parts, list) else [members.get("dataset")]
    marks = [files_mark(part, depth + 1) for part in inner if part is not None and depth < 8]
    return _core.hash_numbers(marks, 0) if any(marks) else 0


@dataclass
class LineOptions:
    pool: WorkerPool | ForkedPool | None
    prefetch: int | None
    timeout: float | None
    watches_for_changes: bool


def open_line(work: Work, options: LineOptions) -> Line:
    pool, limits = options.pool, (options.prefetch, options.timeout)
    if is_native(work):
        native, finish, convert = work.dataset._native, work.dataset._finish_batch, work.batches
        if pool is None:
            pipeline = LoaderPipeline.native_inline(native)
        else:
            workers = pool.fork(work) if isinstance(pool, ForkedPool) else pool._started()
            pipeline = LoaderPipeline.native(workers, native, *limits)
        return Line(pipeline, lambda arrays: convert.from_native(finish(arrays)))
    if pool is None:
        producer = _InlineProducer(work)
        pipeline = LoaderPipeline.python_inline(producer)
        return Line(pipeline, producer.take_batch, producer.take_cause)
    if isinstance(pool, ForkedPool):
        pipeline = LoaderPipeline.python(pool.fork(work), _core.make_shared_memory(), *limits)
        return Line(pipeline, read_batch, shares_tensors=True)
    _core.require_may_start_workers()
    shipment = Shipment(work)
    workers = pool._started(shipment.libraries())
    return Line(
        LoaderPipeline.python(workers, shipment.write_block(), *limits),
        read_batch,
        shipped_digest=shipment.digest() if options.watches_for_changes else None,
        shares_tensors=shipment.has_shared_tensors,
    )


def has_changed(line: Line, work: Work) -> bool:
    """Whether the workers' copy is out of date."""
    if line.shipped_digest is None:
        return False
    try:
        return Shipment(work).digest() != line.shipped_digest
    except ConfigError:
        # Most likely the trainer has read a sample, and so opened a file that workers open too.
        line.shipped_digest = None
        message = (
            "the dataset can no longer be pickled, so its workers keep the copy that they have"
        )
        ProcessState().log("warning", message)
        return False


class _InlineProducer:
    """Hands the batch over as it is, so that without workers nothing needs to be picklable."""

    def __init__(self, work: Work) -> None:
        self._fetch = fetcher(work, 0)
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
