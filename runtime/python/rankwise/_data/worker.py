"""A Python dataset's life in a worker."""

import gc
import mmap
import sys
import weakref
from collections.abc import Callable
from typing import Any

from rankwise import _core
from rankwise._data.fetch import Work, failure
from rankwise._data.results import write_batch
from rankwise._data.seeding import make_seeder, torch_generator
from rankwise._data.shipping import map_block, unpack
from rankwise._data.worker_info import WorkerInfo, get_worker_info, set_worker_info
from rankwise._import_hook import after_import


def open_producer(descriptor: int, index: int, count: int) -> Callable[[_core.LoaderJob], None]:
    if torch_generator():
        _set_up_torch()
    else:
        after_import("torch", _set_up_torch)
    try:
        block = map_block(descriptor)
        work, classes = unpack(block)
    except (Exception, SystemExit) as error:
        raise failure("unpickling") from error
    return _Producer(work, classes, block, index, count).produce


class _Producer:
    def __init__(
        self, work: Work, classes: dict[type, int], block: mmap.mmap, index: int, count: int
    ) -> None:
        self._block = weakref.ref(block)
        self._work = work
        self._classes = classes
        self._index = index
        self._count = count
        self._fetch = work.fetcher(index)
        self._initialised = work.worker_init_fn is None

    def __del__(self) -> None:
        set_worker_info(None)
        del self._work, self._fetch
        if self._block() is not None:
            gc.collect()  # a cycle holds the arrays, and an idle worker would never find it

    def produce(self, job: _core.LoaderJob) -> None:
        self._enter(job.epoch)
        if not self._initialised:
            self._initialise(job.epoch)
        batch = self._fetch(job, job.allocate)
        try:
            write_batch(batch, job, self._classes)
        except Exception as error:
            raise failure(f"pickling the batch of samples {job.indices!r:.2000}") from error

    def _enter(self, epoch: int) -> None:
        """Called for each task, because loaders share the process."""
        work = self._work
        base = _core.batch_seeds(work.seed, epoch, [work.replica])[0] // 2
        set_worker_info(WorkerInfo(self._index, self._count, base + self._index, work.dataset))

    def _initialise(self, epoch: int) -> None:
        work = self._work
        assert work.worker_init_fn is not None
        make_seeder()(_core.batch_seeds(work.seed, epoch, [work.replica, self._index]))
        try:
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
