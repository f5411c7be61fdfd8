"""Runs a Python dataset for one task: the same code in a worker and in the trainer."""

import marshal
import pickle
from collections.abc import Callable
from typing import Any

from rankwise import _core
from rankwise._core import LoaderJob
from rankwise._data.seeding import Generators
from rankwise._data.stream_fetch import StreamFetcher
from rankwise._data.stream_randomness import StreamRandomness
from rankwise._data.work import Work, failure

Fetch = Callable[[LoaderJob, LoaderJob | None], Any]
"""From a job, and the same again if the batch may be built in its memory, to the batch."""


def fetcher(work: Work, worker: int, randomness: StreamRandomness) -> Fetch:
    return (StreamFetcher(work, worker, randomness) if work.iterable else IndexFetcher(work)).fetch


def _reads_in_bulk(dataset: Any) -> bool:
    method = getattr(dataset, "__getitems__", None)
    # torch's Subset always has one, which would tie its samples' randomness to their batch.
    if getattr(method, "__module__", "").startswith("torch.") and hasattr(dataset, "indices"):
        return _reads_in_bulk(dataset.dataset)
    return method is not None


class IndexFetcher:
    """A task's details, if any, are the numbers that seed its samples, and its pickled keys."""

    def __init__(self, work: Work) -> None:
        self._work = work
        self._bulk = work.batch_size is not None and _reads_in_bulk(work.dataset)

    def fetch(self, job: LoaderJob, slot: LoaderJob | None) -> Any:
        work, generators = self._work, Generators()
        keys = draws = job.indices
        if job.details:
            draws, pickled_keys = marshal.loads(job.details)
            keys = pickle.loads(pickled_keys) if pickled_keys else keys
        samples: list[Any] = []
        try:
            if not self._bulk:
                job.get_samples(work.dataset, keys, draws, generators, samples)
        except (Exception, SystemExit) as error:
            raise failure(f"sample {keys[len(samples)]!r:.2000}") from error
        try:
            generators.seed(_core.batch_seeds(job.seed, job.epoch, draws))
            return work.collate(work.dataset.__getitems__(keys) if self._bulk else samples, slot)
        except (Exception, SystemExit) as error:
            raise failure(f"the batch of samples {keys!r:.2000}") from error
