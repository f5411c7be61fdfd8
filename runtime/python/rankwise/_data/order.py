"""Who chooses a loader's samples: its own plan, a sampler, or an iterable dataset."""

from collections.abc import Iterator
from typing import Any

from rankwise import _core
from rankwise._core import ConfigError
from rankwise._data.arguments import exclude, optional_number
from rankwise._data.feeds import PythonFeed
from rankwise._data.lines import is_native
from rankwise._data.replicas import this_replica
from rankwise._data.sampler_keys import Batched, as_batched
from rankwise._data.samplers import SamplerFeed
from rankwise._data.streams import StreamFeed
from rankwise._data.work import Work


class Order:
    def __init__(
        self,
        work: Work,
        sampler: Any,
        batch_sampler: Any,
        shuffle: bool | None,
        shard: bool | None,
        global_batch_size: int | None,
    ) -> None:
        self._work = work
        self.sampler, self.batch_sampler = sampler, batch_sampler
        self._check(shuffle=shuffle, shard=shard, global_batch_size=global_batch_size)
        self.keys = as_batched(batch_sampler) if sampler is None else Batched(sampler, work)
        """Batches of keys, if a sampler chooses them."""
        self.shuffle = bool(shuffle)
        self.shards = shard is None or bool(shard)
        self.splits = self.shards and not work.iterable and self.keys is None
        """Whether replicas take slices of one order."""
        self.fills_batches = False
        largest = _core.MAX_LOADER_BATCH_SIZE
        self.global_batch_size = optional_number("global_batch_size", global_batch_size, 1, largest)
        if global_batch_size is not None:
            self.plan()  # refuses a size that does not divide it

    def __len__(self) -> int:
        if self.keys is not None:
            return len(self.keys)
        return (
            len(Batched(self._work.dataset, self._work))
            if self._work.iterable
            else self.plan().rounds
        )

    def dataset_size(self) -> int | None:
        has_length = not self._work.iterable and hasattr(self._work.dataset, "__len__")
        return len(self._work.dataset) if has_length else None

    def plan(self) -> _core.LoaderPlan:
        plan = _core.LoaderPlan(
            len(self._work.dataset),
            self._work.batch_size or 1,
            self.global_batch_size,
            self.shuffle,
            self._work.drop_last,
            self.fills_batches,
            *(this_replica() if self.splits else (0, 1)),
        )
        if self.splits and self.global_batch_size:
            _core.check_loader_at_other_sizes(self._work.batch_size or 1, self.global_batch_size)
        return plan

    def key_batches(self, seed: int, epoch: int) -> Iterator[list[Any]]:
        if self._work.iterable:
            raise TypeError("an iterable dataset has no keys")
        if self.keys is not None:
            yield from self.keys
            return
        plan = self.plan()
        step = plan.round_at(0)
        while step is not None:
            yield plan.indices(seed, epoch, step)
            step = plan.after(step)

    def feed(
        self, cursor: _core.LoaderCursor, pipeline: _core.LoaderPipeline, workers: int, stays: bool
    ) -> _core.LoaderFeed | PythonFeed:
        """`stays` says that the pipeline will serve the next epoch too."""
        native = is_native(self._work)
        if self._work.iterable:
            return StreamFeed(cursor, pipeline, workers)
        if self.keys is not None:
            return SamplerFeed(cursor, pipeline, self.keys, self.dataset_size() if native else None)
        # What a Python dataset reads, such as a file of labels, may be rewritten between epochs.
        return _core.LoaderFeed(self.plan(), cursor, pipeline, stays and native)

    def _check(self, **own_order: object) -> None:
        work, has_sampler, has_batches = (
            self._work,
            self.sampler is not None,
            self.batch_sampler is not None,
        )
        if work.batch_size is None:
            exclude("batch_size=None", drop_last=work.drop_last, batch_sampler=has_batches)
        if work.iterable:
            exclude(
                "an iterable dataset", **own_order, sampler=has_sampler, batch_sampler=has_batches
            )
        elif has_batches:
            sizes = {"batch_size": work.batch_size != 1, "drop_last": work.drop_last}
            exclude("batch_sampler", **own_order, **sizes, sampler=has_sampler)
        elif has_sampler:
            exclude("sampler", **own_order)
        elif not hasattr(work.dataset, "__len__"):
            raise ConfigError(f"{type(work.dataset).__name__} needs __len__, or a sampler")
