"""Runs a Python dataset for one task: the same code in a worker and in the trainer."""

import contextlib
import itertools
import pickle
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from rankwise import _core
from rankwise._core import DataError
from rankwise._data.collate import Allocate, NumpyBatches
from rankwise._data.seeding import Seeder, make_seeder
from rankwise._state import printable


@dataclass
class Work:
    """All of a loader that its workers need."""

    dataset: Any
    iterable: bool
    batch_size: int | None
    """None if samples are delivered alone. With a batch sampler, any number."""
    drop_last: bool
    collate_fn: Callable[[Any], Any] | None
    worker_init_fn: Callable[[int], object] | None
    batches: NumpyBatches
    seed: int
    replica: int

    def collate(self, samples: Any, allocate: Allocate | None) -> Any:
        if self.batch_size is None:
            return (self.collate_fn or self.batches.convert)(samples[0])
        if self.collate_fn:
            return self.collate_fn(samples)
        return self.batches.collate(samples, allocate)

    def fetcher(self, worker: int) -> Callable[[_core.LoaderJob, Allocate | None], Any]:
        return StreamFetcher(self, worker).fetch if self.iterable else IndexFetcher(self).fetch


def failure(what: str) -> DataError:
    """For the exception being handled."""
    return DataError(printable(f"{what} failed:\n{traceback.format_exc().rstrip()}"))


def _reads_in_bulk(dataset: Any) -> bool:
    method = getattr(dataset, "__getitems__", None)
    # torch's Subset always has one, which would tie its samples' randomness to their batch.
    if getattr(method, "__module__", "").startswith("torch.") and hasattr(dataset, "indices"):
        return _reads_in_bulk(dataset.dataset)
    return method is not None


class IndexFetcher:
    def __init__(self, work: Work) -> None:
        self._work = work
        self._bulk = work.batch_size is not None and _reads_in_bulk(work.dataset)

    def fetch(self, job: _core.LoaderJob, allocate: Allocate | None) -> Any:
        work, indices, seed = self._work, job.indices, make_seeder()
        keys = pickle.loads(job.details) if job.details else indices
        samples = None if self._bulk else self._get_each(job, keys, seed)
        job.end_samples()
        try:
            seed(_core.batch_seeds(job.seed, job.epoch, indices))
            return work.collate(
                work.dataset.__getitems__(keys) if self._bulk else samples, allocate
            )
        except (Exception, SystemExit) as error:
            raise failure(f"the batch of samples {keys!r:.2000}") from error

    def _get_each(self, job: _core.LoaderJob, keys: list[Any], seed: Seeder) -> list[Any]:
        dataset, begin_sample, samples = self._work.dataset, job.begin_sample, []
        for index, key in zip(job.indices, keys, strict=True):
            seed(begin_sample(index))
            try:
                samples.append(dataset[key])
            except (Exception, SystemExit) as error:
                raise failure(f"sample {key!r:.2000}") from error
        return samples


class StreamFetcher:
    """Makes batch n of one worker's pass over an iterable dataset.

    The batch's first array holds its number of samples, which is 0 once the pass has ended.
    """

    def __init__(self, work: Work, worker: int) -> None:
        self._work = work
        self._worker = worker
        self._samples: Iterator[Any] = iter(())
        self._next = (-1, 0)

    def fetch(self, job: _core.LoaderJob, allocate: Allocate | None) -> Any:
        number = int(job.details)
        if (job.epoch, number) != self._next:
            for earlier in range(number):  # made by a worker that has died
                with contextlib.suppress(Exception):
                    self._draw(job.epoch, earlier)
        try:
            samples = self._draw(job.epoch, number)
            job.store(len(samples).to_bytes(8, "little"))
            return self._work.collate(samples, allocate) if samples else None
        except (Exception, SystemExit) as error:
            raise failure(f"batch {number} of worker {self._worker}'s iterator") from error

    def _draw(self, epoch: int, number: int) -> list[Any]:
        work = self._work
        self._next = (epoch, number + 1)
        make_seeder()(_core.batch_seeds(work.seed, epoch, [work.replica, self._worker, number]))
        if number == 0:
            self._samples = iter(())  # in case the next line raises
            self._samples = iter(work.dataset)
        wanted = work.batch_size or 1
        samples = list(itertools.islice(self._samples, wanted))
        return [] if work.drop_last and len(samples) < wanted else samples
