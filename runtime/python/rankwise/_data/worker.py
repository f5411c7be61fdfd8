"""A Python dataset's life in a worker."""

import importlib
import sys
from collections.abc import Callable
from typing import Any

from rankwise import _core
from rankwise._data.fetch import Work, failure
from rankwise._data.results import write_batch
from rankwise._data.seeding import make_seeder, torch_generator
from rankwise._data.shipping import unpack
from rankwise._data.worker_info import WorkerInfo, get_worker_info, set_worker_info


def open_producer(descriptor: int, index: int, count: int) -> Callable[[_core.LoaderJob], None]:
    try:
        (work, modules), classes = unpack(descriptor)
        for module in modules:
            importlib.import_module(module)
    except (Exception, SystemExit) as error:
        raise failure("unpickling") from error
    return _Producer(work, classes, index, count).produce


class _Producer:
    def __init__(self, work: Work, classes: dict[type, int], index: int, count: int) -> None:
        self._work = work
        self._classes = classes
        self._index = index
        self._count = count
        self._fetch = work.fetcher(index)
        self._has_torch = False
        self._initialised = work.worker_init_fn is None

    def __del__(self) -> None:
        info = get_worker_info()
        if info and info.dataset is self._work.dataset:
            set_worker_info(None)

    def produce(self, job: _core.LoaderJob) -> None:
        self._enter(job.epoch)
        if not self._initialised:
            self._initialise(job.epoch)
        batch = self._fetch(job, job.allocate)
        if not self._has_torch and torch_generator() and not self._work.iterable:
            self._enter(job.epoch)  # a sample imported torch, and so used it unseeded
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
        if not self._has_torch and torch_generator():
            self._has_torch = True
            _set_up_torch(sys.modules["torch"])

    def _initialise(self, epoch: int) -> None:
        work = self._work
        assert work.worker_init_fn is not None
        make_seeder()(_core.batch_seeds(work.seed, epoch, [work.replica, self._index]))
        try:
            work.worker_init_fn(self._index)
        except (Exception, SystemExit) as error:
            raise failure("worker_init_fn") from error
        self._initialised = True
        self._enter(epoch)


def _set_up_torch(torch: Any) -> None:
    torch.set_num_threads(1)
    # In a worker, torch's default_collate would stack into a new file in /dev/shm.
    collate = torch.utils.data._utils.collate
    by_type, original = collate.default_collate_fn_map, collate.collate_tensor_fn

    def stack(tensors: list[Any], *, collate_fn_map: object = None) -> Any:
        return torch.stack(tensors)

    if by_type[torch.Tensor] is original:
        by_type[torch.Tensor] = stack
