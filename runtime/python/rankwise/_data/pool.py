"""Worker processes."""

import gc
import os
import sys
import threading
import warnings
from collections.abc import Iterable, Sequence
from functools import partial

from rankwise import _core
from rankwise._data import template_link, worker
from rankwise._data.arguments import whole_number
from rankwise._data.work import Work


class WorkerPool:
    """Worker processes that loaders can share, so that validation starts none of its own.

    They see no GPU. They fork at first use from a template, which starts its imports now, and end
    when neither this object nor a loader refers to them, or with this process.
    """

    def __init__(self, num_workers: int) -> None:
        self._size = whole_number("num_workers", num_workers, 1, _core.MAX_LOADER_WORKERS)
        self._modules: dict[str, None] = {}
        self._pool: _core.LoaderPool | None = None
        self._starting = threading.Lock()
        self._expect([])

    def __len__(self) -> int:
        return self._size

    @property
    def pids(self) -> list[int]:
        """A pid changes only when its worker died and was replaced."""
        return self._started().pids()

    def _expect(self, modules: Iterable[str]) -> None:
        """Has the template import these while the trainer builds its model."""
        self._modules.update(dict.fromkeys(modules))
        # A worker may import a module that makes a loader. Only using that loader is an error.
        if self._pool is None and not _core.is_loader_worker():
            template_link.begin_imports(self._modules)

    def _started(self, modules: Iterable[str] = ()) -> _core.LoaderPool:
        self._modules.update(dict.fromkeys(modules))
        with self._starting:
            if self._pool is None:
                self._pool = _core.LoaderPool(self._size, partial(_fork_template, self._modules))
            return self._pool


def _fork_template(modules: Iterable[str], ends: Sequence[int], _: object) -> tuple[int, int]:
    return template_link.fork_worker(modules, ends)


class ForkedPool:
    """One loader's workers under multiprocessing_context="fork"."""

    def __init__(self, num_workers: int) -> None:
        self._size = num_workers
        self._pool: _core.LoaderPool | None = None

    def __len__(self) -> int:
        return self._size

    @property
    def pids(self) -> list[int]:
        return self._pool.pids() if self._pool else []

    def fork(self, work: Work) -> _core.LoaderPool:
        """New workers, which have the trainer's memory as it is now."""
        self._pool = _core.LoaderPool(self._size, partial(_fork_trainer, work))
        return self._pool


def _fork_trainer(work: Work, ends: Sequence[int], ours: Sequence[int]) -> tuple[int, int]:
    for stream in filter(None, (sys.stdout, sys.stderr)):
        stream.flush()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of threads, which the caller has accepted
        pid = os.fork()
    if pid != 0:
        return pid, -1
    try:
        gc.freeze()  # the trainer's garbage is not ours to finalise
        for descriptor in ours:
            if descriptor >= 0:
                os.close(descriptor)
        os.environ.update(_core.loader_worker_variables())
        worker.inherit(work)
        _core.serve_batches(ends)
    finally:
        os._exit(1)
