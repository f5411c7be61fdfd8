"""A Python dataset's life in a worker."""

import gc
import io
import mmap
import sys
import weakref
from collections.abc import Callable
from typing import Any

from rankwise import _core
from rankwise._core import DataError
from rankwise._data.fetch import fetcher
from rankwise._data.results import write_batch
from rankwise._data.shipping import map_block, unpack
from rankwise._data.stream_randomness import StreamRandomness
from rankwise._data.work import Work, failure
from rankwise._data.worker_info import WorkerInfo, get_worker_info, set_worker_info
from rankwise._import_hook import when_imported

_ADVICE = (
    "If that works with num_workers=0, it may need more of the trainer's process than travels to a "
    'worker: pass multiprocessing_context="fork".'
)

_inherited: list[Work] = []


def inherit(work: Work) -> None:
    """In a fork of the trainer."""
    _inherited.append(work)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(line_buffering=True)  # a worker ends by SIGKILL


def open_producer(descriptor: int, index: int, count: int) -> Callable[[_core.LoaderJob], None]:
    when_imported("torch", _set_up_torch)
    if _inherited:
        return _Producer(_inherited[0], None, None, index, count).produce
    try:
        block = map_block(descriptor)
        work, classes = unpack(block)
    except (Exception, SystemExit) as error:
        raise DataError(f"{failure('unpickling')}\n{_ADVICE}") from error
    return _Producer(work, classes, block, index, count).produce


class _Producer:
    def __init__(
        self,
        work: Work,
        classes: dict[type, int] | None,
        block: mmap.mmap | None,
        index: int,
        count: int,
    ) -> None:
        self._block = None if block is None else weakref.ref(block)
        self._work = work
        self._classes = classes
        self._index = index
        self._count = count
        self._randomness = StreamRandomness()
        self._fetch = fetcher(work, index, self._randomness)
        self._initialised = work.worker_init_fn is None
        self._info: tuple[tuple[int, int], WorkerInfo] | None = None

    def __del__(self) -> None:
        set_worker_info(None)
        del self._work, self._fetch, self._info
        if self._block and self._block() is not None:
            gc.collect()  # a cycle holds the arrays, and an idle worker would never find it

    def produce(self, job: _core.LoaderJob) -> None:
        self._enter(job.seed, job.epoch)
        if not self._initialised:
            self._initialise(job)
        try:
            batch = self._fetch(job, job)
        except DataError as error:
            raise DataError(f"{error}\n{_ADVICE}" if self._block else str(error)) from None
        try:
            write_batch(batch, job, self._classes)
        except Exception as error:
            raise failure(f"pickling the batch of samples {job.indices!r:.2000}") from error

    def _enter(self, seed: int, epoch: int) -> None:
        """Called for each task, because loaders share the process."""
        work, index = self._work, self._index
        if self._info is None or self._info[0] != (seed, epoch):
            base = _core.batch_seeds(seed, epoch, [work.replica])[0] // 2
            self._info = (seed, epoch), WorkerInfo(index, self._count, base + index, work.dataset)
        if get_worker_info() is not self._info[1]:
            set_worker_info(self._info[1])

    def _initialise(self, job: _core.LoaderJob) -> None:
        work = self._work
        assert work.worker_init_fn is not None
        seeds = _core.batch_seeds(job.seed, job.epoch, [work.replica, self._index])
        try:
            with self._randomness.seeded(seeds):
                work.worker_init_fn(self._index)
        except (Exception, SystemExit) as error:
            raise failure("worker_init_fn") from error
        self._initialised = True


def _set_up_torch() -> None:
    torch: Any = sys.modules["torch"]
    set_worker_info(get_worker_info())
    torch.set_num_threads(1)
    # In a worker, torch's default_collate would stack into a new file in /dev/shm.
    collate = torch.utils.data._utils.collate
    by_type, original = collate.default_collate_fn_map, collate.collate_tensor_fn

    def stack(tensors: list[Any], *, collate_fn_map: object = None) -> Any:
        return torch.stack(tensors)

    if by_type[torch.Tensor] is original:
        by_type[torch.Tensor] = stack
