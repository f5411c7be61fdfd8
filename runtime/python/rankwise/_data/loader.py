"""rankwise.DataLoader."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from rankwise import _core
from rankwise._core import ConfigError, DataError, Error
from rankwise._data.arguments import exclude, is_iterable_dataset, timeout_seconds, whole_number
from rankwise._data.collate import NumpyBatches
from rankwise._data.feeds import Batched, PythonFeed, SamplerFeed, StreamFeed
from rankwise._data.fetch import Work
from rankwise._data.lines import Line, is_native, open_line
from rankwise._data.pool import WorkerPool

_IN_USE = "this loader is in use by another thread"


class DataLoader:
    """Batches of NumPy arrays, in an order that depends only on the seed and the epoch.

    Each iteration is one epoch. Unless `shard` is False, or there is a sampler or an iterable
    dataset, each data-parallel replica gets its own slice of every step, and all take the same
    number of steps. Randomness that a sample draws from `random`, NumPy or torch is a function of
    the seed, the epoch and its index. `seed` defaults to RANKWISE_SEED, else 0.

    Workers get the dataset as it is at the first iteration. They get it again for every epoch if
    `persistent_workers` is False, which is the default for a dataset that has `set_epoch`.

    A sample that raises, or keeps killing its worker, raises DataError, and the iterator then goes
    on with the next batch. After TimeoutError it waits for the same batch again.
    """

    _batches = NumpyBatches()

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = False,
        *,
        num_workers: int = 0,
        workers: WorkerPool | None = None,
        collate_fn: Callable[[Any], Any] | None = None,
        drop_last: bool = False,
        seed: int | None = None,
        shard: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Iterable[Any]] | None = None,
        worker_init_fn: Callable[[int], object] | None = None,
        prefetch_factor: int | None = None,
        timeout: float | None = None,
        persistent_workers: bool | None = None,
    ) -> None:
        if batch_size is not None:
            batch_size = whole_number("batch_size", batch_size, 1, _core.MAX_LOADER_BATCH_SIZE)
        if prefetch_factor is not None:
            limit = _core.MAX_LOADER_PREFETCH
            prefetch_factor = whole_number("prefetch_factor", prefetch_factor, 1, limit)
        seed = _core.job_seed() if seed is None else whole_number("seed", seed, 0, 2**64 - 1)
        iterable = is_iterable_dataset(dataset)
        self._work = Work(
            dataset,
            iterable,
            batch_size,
            bool(drop_last),
            collate_fn,
            worker_init_fn,
            self._batches,
            seed,
            replica=0 if shard is False and not iterable else _core.loader_shard()[0],
        )
        self.sampler = sampler
        self._shuffle = bool(shuffle)
        self._shard = shard is None or bool(shard)
        self.batch_sampler = self._choose_batch_sampler(batch_sampler, bool(shard))
        self.prefetch_factor = prefetch_factor
        self.timeout = timeout_seconds(timeout)
        if persistent_workers is None:
            persistent_workers = not hasattr(dataset, "set_epoch")
        self.persistent_workers = persistent_workers
        self._size = self._measure()
        self._pool = self._choose_pool(num_workers, workers)
        iterators = (self.num_workers or 1) if iterable else None
        self._cursor = _core.LoaderCursor(self._size, seed, self._shuffle, iterators)
        self._line: Line | None = None
        self._feed: _core.LoaderFeed | PythonFeed
        self._lock = threading.Lock()
        self._iteration = 0
        self.valid = 0
        """How many of the latest batch's first samples are real. The rest are padding."""

    @property
    def dataset(self) -> Any:
        return self._work.dataset

    @property
    def batch_size(self) -> int | None:
        return self._work.batch_size if isinstance(self.batch_sampler, Batched | None) else None

    @property
    def drop_last(self) -> bool:
        return self._work.drop_last

    @property
    def collate_fn(self) -> Callable[[Any], Any] | None:
        return self._work.collate_fn

    @property
    def num_workers(self) -> int:
        return len(self._pool or ())

    @property
    def worker_pids(self) -> list[int]:
        return self._pool.pids if self._pool else []

    @property
    def epoch(self) -> int:
        """The epoch of `state_dict()`, which moves on as an epoch's last batch is delivered."""
        return self._cursor.epoch

    @property
    def wait_seconds(self) -> float:
        """The total time that the caller has waited for batches."""
        return self._cursor.wait_seconds

    def __len__(self) -> int:
        """Steps in a whole epoch."""
        if self.batch_sampler is not None:
            return len(self.batch_sampler)
        if self._work.iterable:
            return len(Batched(self.dataset, self.batch_size or 1, self.drop_last))
        return self._plan().steps()

    def __iter__(self) -> Iterator[Any]:
        """Starts the next epoch or, after `set_epoch` or `load_state_dict`, the one they chose."""
        with self._moving():
            size = self._measure()
            if self._line is None or size != self._size or not self.persistent_workers:
                self._connect(size)
            self._cursor.start_epoch()
            try:
                self._feed.seek()
            except BaseException:
                # Reloading the position ends the iteration, so that a retry skips no epoch.
                self._cursor.load_state_dict(self._cursor.state_dict())
                raise
        return _Epoch(self)

    def set_epoch(self, epoch: int) -> None:
        """Chooses the next iteration's epoch, and passes it to a sampler or dataset that takes one.

        A position that was just loaded in that epoch is kept.
        """
        epoch = whole_number("epoch", epoch, 0, 2**62)
        with self._moving():
            self._cursor.set_epoch(epoch)
        inner_sampler = getattr(self.batch_sampler, "sampler", None)
        for part in (self.batch_sampler, inner_sampler, self.dataset):
            if part is not None and hasattr(part, "set_epoch"):
                part.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """The epoch and the samples delivered in it, as plain JSON data."""
        return self._cursor.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Works at any world size and batch size, with the same length, seed and `shuffle`."""
        with self._moving():
            self._cursor.load_state_dict(dict(state) if isinstance(state, Mapping) else state)

    def _choose_batch_sampler(self, given: Any, shard: bool) -> Any:
        work, has_sampler = self._work, self.sampler is not None
        ours = {"shuffle": self._shuffle, "shard": shard}
        if work.batch_size is None:
            exclude("batch_size=None", drop_last=work.drop_last, batch_sampler=given is not None)
        if work.iterable:
            samplers = {"sampler": has_sampler, "batch_sampler": given is not None}
            exclude("an iterable dataset", **ours, **samplers)
        elif given is not None:
            sizes = {"batch_size": work.batch_size != 1, "drop_last": work.drop_last}
            exclude("batch_sampler", **ours, **sizes, sampler=has_sampler)
        elif has_sampler:
            exclude("sampler", **ours)
            return Batched(self.sampler, work.batch_size or 1, work.drop_last)
        elif not hasattr(work.dataset, "__len__"):
            raise ConfigError(f"{type(work.dataset).__name__} needs __len__, or a sampler")
        return given

    def _choose_pool(self, count: int, shared: WorkerPool | None) -> WorkerPool | None:
        count = whole_number("num_workers", count, 0, _core.MAX_LOADER_WORKERS)
        if shared is None:
            return self._start_pool(count, is_native(self._work)) if count else None
        if not isinstance(shared, WorkerPool):
            raise ConfigError(f"workers must be a WorkerPool, got {shared!r}; try num_workers")
        exclude("workers", num_workers=count)
        return shared

    def _start_pool(self, count: int, native: bool) -> WorkerPool:
        return WorkerPool(count)

    def _measure(self) -> int | None:
        has_length = not self._work.iterable and hasattr(self.dataset, "__len__")
        return len(self.dataset) if has_length else None

    def _plan(self) -> _core.LoaderPlan:
        size, batch_size, seed = len(self.dataset), self.batch_size or 1, self._work.seed
        return _core.LoaderPlan(size, batch_size, self._shuffle, self.drop_last, seed, self._shard)

    def _connect(self, size: int | None) -> None:
        if self._line:
            self._line.pipeline.cancel()
        line = self._open_line()
        cursor, pipeline, seed = self._cursor, line.pipeline, self._work.seed
        if self._work.iterable:
            self._feed = StreamFeed(cursor, pipeline, seed, self.num_workers or 1)
        elif self.batch_sampler is not None:
            native_size = size if is_native(self._work) else None
            self._feed = SamplerFeed(cursor, pipeline, seed, self.batch_sampler, native_size)
        else:
            self._feed = _core.LoaderFeed(self._plan(), cursor, pipeline, self.persistent_workers)
        self._line, self._size = line, size
        if size is not None:
            cursor.set_dataset_size(size)

    def _open_line(self) -> Line:
        return open_line(self._work, self._pool, self.prefetch_factor, self.timeout)

    @contextmanager
    def _moving(self) -> Iterator[None]:
        """For changing the position, which ends the iteration in progress."""
        if not self._lock.acquire(False):
            raise Error(_IN_USE)
        try:
            yield
            self._iteration += 1
        finally:
            self._lock.release()


class _Epoch:
    """Not a generator, which an exception would end."""

    def __init__(self, loader: DataLoader) -> None:
        assert loader._line is not None
        self._loader = loader
        self._line = loader._line
        self._iteration = loader._iteration
        self._ended = False

    def __iter__(self) -> "_Epoch":
        return self

    def __len__(self) -> int:
        return len(self._loader)

    def __next__(self) -> Any:
        loader = self._loader
        if self._ended:
            raise StopIteration
        if not loader._lock.acquire(False):
            raise Error(_IN_USE)
        try:
            if self._iteration != loader._iteration:
                raise Error("a newer iteration, set_epoch or load_state_dict has ended this one")
            delivery = loader._feed.next()
            self._ended = not loader._cursor.iterating
            if delivery is None:
                raise StopIteration
            arrays, loader.valid = delivery
            return self._line.read(arrays)
        except DataError as error:
            raise error from self._line.take_cause()
        finally:
            loader._lock.release()
