"""rankwise.DataLoader."""

import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from rankwise import _core
from rankwise._core import ConfigError, Error
from rankwise._data import arguments, lines, samplers
from rankwise._data.arguments import optional_number, whole_number
from rankwise._data.collate import NumpyBatches
from rankwise._data.dataset_marks import files_mark, selection_mark
from rankwise._data.default_seed import note_torch_seed
from rankwise._data.epoch import IN_USE, Epoch
from rankwise._data.feeds import PythonFeed
from rankwise._data.modules import libraries_behind
from rankwise._data.order import Order
from rankwise._data.order_views import BatchSamplerView, SamplerView
from rankwise._data.pool import ForkedPool, WorkerPool
from rankwise._data.replicas import note_shared_read, require_no_lone_reads, this_replica
from rankwise._data.sampler_randomness import own_states
from rankwise._data.stream_fetch import has_own_state
from rankwise._data.work import Work

_live: weakref.WeakSet["DataLoader"] = weakref.WeakSet()


class DataLoader:
    """Batches of NumPy arrays, in an order that depends only on the seed and the epoch.

    Each iteration is one epoch. Unless `shard` is False, or there is a sampler or an iterable
    dataset, each data-parallel replica gets its own slice of every step, and all take the same
    number of steps. Randomness that a sample draws from `random`, NumPy or torch is a function of
    the seed, the epoch and its index. `seed` follows `set_seed` by default, and differs from that
    of the program's other loaders.

    Workers get the dataset at the first iteration, and again whenever it has changed. With
    `persistent_workers=True` they keep their first copy, and with False get one for each epoch.

    A sample that raises, or keeps killing its worker, raises DataError, and the iterator then goes
    on with the next batch. After TimeoutError it waits for the same batch again.
    """

    _batches = NumpyBatches()
    _suggested_seed: int | None = None
    _keeps_copies = True
    _line: lines.Line
    _feed: _core.LoaderFeed | PythonFeed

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
        global_batch_size: int | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Iterable[Any]] | None = None,
        worker_init_fn: Callable[[int], object] | None = None,
        prefetch_factor: int | None = None,
        timeout: float | None = None,
        persistent_workers: bool | None = None,
        multiprocessing_context: object = None,
    ) -> None:
        batch_size = optional_number("batch_size", batch_size, 1, _core.MAX_LOADER_BATCH_SIZE)
        self.prefetch_factor = optional_number(
            "prefetch_factor", prefetch_factor, 1, _core.MAX_LOADER_PREFETCH
        )
        self.timeout = arguments.timeout_seconds(timeout) or 0
        iterable = arguments.is_iterable_dataset(dataset)
        self._work = work = Work(
            dataset,
            iterable,
            batch_size,
            bool(drop_last),
            collate_fn,
            worker_init_fn,
            self._batches,
        )
        self._order = order = Order(work, sampler, batch_sampler, shuffle, shard, global_batch_size)
        self._size = order.dataset_size()
        note_torch_seed()
        seed = optional_number("seed", seed, 0, 2**64 - 1)
        self._cursor = _core.LoaderCursor(
            self._size, order.shuffle, seed, files_mark(dataset), order.splits, self._suggested_seed
        )
        forks = arguments.wants_fork(multiprocessing_context)
        pool = self._choose_pool(num_workers, workers, forks)
        self._lines = lines.Lines(pool, self.prefetch_factor, self.timeout or None)
        self._watches_dataset = persistent_workers is None
        if persistent_workers is None:
            changes = hasattr(dataset, "set_epoch") or (iterable and has_own_state(dataset))
            keeps = self._keeps_copies or lines.is_native(work)
            persistent_workers = keeps and not (forks or changes)
        self.persistent_workers = bool(persistent_workers and pool)
        self._is_connected = False
        self._lock = threading.Lock()
        self._iteration = 0
        self._starts = 0
        self.valid = 0
        """How many of the latest batch's first samples are real. The rest are padding."""
        self._adopt_progress()
        _live.add(self)

    @property
    def dataset(self) -> Any:
        return self._work.dataset

    @property
    def batch_size(self) -> int | None:
        return self._work.batch_size if self._order.batch_sampler is None else None

    @property
    def global_batch_size(self) -> int | None:
        return self._order.global_batch_size

    @property
    def accumulation(self) -> int:
        """Batches in an optimizer step, which is 1 without a `global_batch_size`."""
        return self._order.plan().accumulation if self.global_batch_size else 1

    @property
    def drop_last(self) -> bool:
        return self._work.drop_last

    @property
    def sampler(self) -> Any:
        return SamplerView(self) if self._order.sampler is None else self._order.sampler

    @property
    def batch_sampler(self) -> Any:
        has_view = self.batch_size is not None and not self._work.iterable
        return BatchSamplerView(self) if has_view else self._order.batch_sampler

    @property
    def collate_fn(self) -> Callable[[Any], Any] | None:
        return self._work.collate_fn

    @collate_fn.setter
    def collate_fn(self, function: Callable[[Any], Any] | None) -> None:
        self._work.collate_fn, self._is_connected = function, False

    @property
    def worker_init_fn(self) -> Callable[[int], object] | None:
        return self._work.worker_init_fn

    @worker_init_fn.setter
    def worker_init_fn(self, function: Callable[[int], object] | None) -> None:
        self._work.worker_init_fn, self._is_connected = function, False

    @property
    def num_workers(self) -> int:
        return len(self._lines.pool or ())

    @property
    def worker_pids(self) -> list[int]:
        return self._lines.pool.pids if self._lines.pool else []

    @property
    def epoch(self) -> int:
        """The epoch of `state_dict()`, which moves on as an epoch's last batch is delivered."""
        return self._cursor.announce_epoch()

    @property
    def wait_seconds(self) -> float:
        """The total time that the caller has waited for batches."""
        return self._cursor.wait_seconds

    def __len__(self) -> int:
        """Batches in a whole epoch."""
        return len(self._order)

    def __iter__(self) -> Iterator[Any]:
        """Starts the next epoch or, after `set_epoch` or `load_state_dict`, the one they chose."""
        with self._moving():
            loop = self._start()
            self._starts += 1
        return Epoch(self, loop)

    def set_epoch(self, epoch: int) -> None:
        """Chooses the next iteration's epoch, and passes it to a sampler or dataset that takes one.

        A position that was just loaded in that epoch is kept.
        """
        epoch = whole_number("epoch", epoch, 0, 2**62)
        with self._moving():
            if self._cursor.iterating:
                self._rewind_sampler()
            self._cursor.set_epoch(epoch)
        for part in (self._order.keys, getattr(self._order.keys, "sampler", None), self.dataset):
            if part is not None and hasattr(part, "set_epoch"):
                part.set_epoch(epoch)
        if hasattr(self.dataset, "set_epoch"):
            self._is_connected = False

    def state_dict(self) -> dict[str, Any]:
        """The epoch and the samples delivered in it, as plain JSON data."""
        note_torch_seed()
        self._describe_progress()
        return self._cursor.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Works at any world size and batch size, with the same length and `shuffle`."""
        with self._moving():
            self._cursor.load_state_dict(dict(state) if isinstance(state, Mapping) else state)
            self._adopt_progress()

    def _choose_pool(self, count: int, shared: Any, forks: bool) -> WorkerPool | ForkedPool | None:
        count = whole_number("num_workers", count, 0, _core.MAX_LOADER_WORKERS)
        if shared is not None:
            if not isinstance(shared, WorkerPool):
                raise ConfigError(f"workers must be a WorkerPool, got {shared!r}; try num_workers")
            arguments.exclude("workers", num_workers=count, multiprocessing_context=forks)
        elif count == 0 or forks:
            return ForkedPool(count) if count else None
        pool: WorkerPool = shared or WorkerPool(count)
        if not lines.is_native(self._work):
            kinds = (*type(self.dataset).__mro__, type(self._batches))
            homes = (kind.__module__ for kind in kinds)
            pool._expect(["rankwise._data.worker", "numpy.random", *libraries_behind(homes)])
        return pool

    def _move_past(self, batches: int) -> int:
        """For a framework that resumes by counting. Says how many it could pass without reading."""
        size = self._work.batch_size or 1
        if not batches or self._work.iterable or self._order.batch_sampler is not None:
            return 0
        replicas = this_replica()[1] if self._order.splits else 1
        self.load_state_dict(self.state_dict() | {"samples": batches * size * replicas})
        return batches

    def _key_batches(self) -> Iterator[list[Any]]:
        state = self.state_dict()
        yield from self._order.key_batches(state["seed"], state["epoch"])

    def _start(self) -> _core.LoaderLoop:
        note_torch_seed()
        if not self._is_up_to_date():
            self._connect()
        loop = self._cursor.start_epoch()
        try:
            self._feed.seek()
        except BaseException:
            self._cursor.cancel_start()
            raise
        return loop

    def _start_over(self) -> None:
        self._connect()
        self._feed.seek()

    def _is_up_to_date(self) -> bool:
        return (
            self._is_connected
            and (self._order.dataset_size(), this_replica()) == (self._size, self._replica)
            and (self.persistent_workers or self._lines.pool is None)
            and not (self._watches_dataset and self._lines.pack(self._work))
        )

    def _connect(self) -> None:
        work, order, cursor = self._work, self._order, self._cursor
        if hasattr(self, "_line"):
            self._line.pipeline.cancel()
        self._is_connected = False
        self._size, self._replica = order.dataset_size(), this_replica()
        work.replica = self._replica[0] if order.shards or work.iterable else 0
        is_shared = order.splits and self._replica[1] > 1
        self._selection = selection_mark(self.dataset) if is_shared else 0
        cursor.set_dataset(self._size, files_mark(self.dataset), self._selection)
        self._lines.pack(work)
        line = self._open_line()
        self._feed = order.feed(cursor, line.pipeline, self.num_workers, self.persistent_workers)
        self._line, self._is_connected = line, True

    def _open_line(self) -> lines.Line:
        return self._lines.open(self._work)

    def _note_pass(self) -> None:
        require_no_lone_reads()
        if self._order.splits and self._size is not None:
            seed = self._cursor.seed if self._order.shuffle else None
            note_shared_read(self._size, seed, self._selection)

    def _rewind_sampler(self) -> None:
        """An iteration that is set to another epoch before its first batch has drawn nothing."""
        if isinstance(self._feed, samplers.SamplerFeed) and self._cursor.batches_delivered == 0:
            samplers.adopt_generators(self._order.keys, self._feed.progress())

    def _describe_progress(self) -> None:
        if self._cursor.iterating and isinstance(self._feed, PythonFeed):
            self._cursor.describe_progress(self._feed.progress())
        else:
            generators = samplers.describe_generators(own_states(self._order.keys))
            self._cursor.describe_progress(generators or None)

    def _adopt_progress(self) -> None:
        """Now, so that a program can still seed its sampler afresh for the epoch."""
        samplers.adopt_generators(self._order.keys, self._cursor.progress() or {})

    @contextmanager
    def _moving(self) -> Iterator[None]:
        """For changing the position, which ends the iteration in progress."""
        if not self._lock.acquire(False):
            raise Error(IN_USE)
        try:
            yield
            self._iteration += 1
        finally:
            self._lock.release()


def describe_all_progress() -> None:
    """Before a checkpoint takes the positions of loaders that are not tracked."""
    for loader in list(_live):
        loader._describe_progress()


def adopt_all_progress() -> None:
    """After a checkpoint has given them theirs."""
    for loader in list(_live):
        loader._adopt_progress()
        if loader._cursor.was_just_loaded:
            loader._iteration += 1
