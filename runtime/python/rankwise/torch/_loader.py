"""torch's DataLoader, on Rankwise's engine."""

import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import GenericAlias
from typing import Any

import torch

from rankwise import _data
from rankwise._data import WorkerPool
from rankwise._data.arguments import is_iterable_dataset
from rankwise._data.lines import Line
from rankwise._data.replicas import this_replica
from rankwise.torch._collate import TorchBatches
from rankwise.torch._pinning import Pinner, pinning_thread


class DataLoader(_data.DataLoader):
    """rankwise.DataLoader with the arguments of torch.utils.data.DataLoader, giving tensors.

    As with torch's, each epoch begins with a fresh copy of the dataset, unless `persistent_workers`
    is True. `pin_memory_device` and `in_order` have no effect: memory is pinned for the current
    GPU, and batches always come in order.
    """

    _batches = TorchBatches()
    _keeps_copies = False
    _pinning: ThreadPoolExecutor | None = None
    __class_getitem__: Any = classmethod(GenericAlias)  # annotations say DataLoader[Sample]

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Iterable[Any]] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], object] | None = None,
        multiprocessing_context: object = None,
        generator: torch.Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool | None = None,
        pin_memory_device: str = "",
        in_order: bool = True,
        workers: WorkerPool | None = None,
        seed: int | None = None,
        shard: bool | None = None,
        global_batch_size: int | None = None,
    ) -> None:
        if seed is None and generator is not None:
            own_order = sampler is None and batch_sampler is None
            shards = shard is not False and own_order and not is_iterable_dataset(dataset)
            self._suggested_seed = _seed_of(generator, shards)
        if collate_fn is torch.utils.data.default_collate and batch_size is not None:
            collate_fn = None
        super().__init__(
            dataset,
            batch_size,
            shuffle,
            num_workers=num_workers,
            workers=workers,
            collate_fn=collate_fn,
            drop_last=drop_last,
            seed=seed,
            shard=shard,
            global_batch_size=global_batch_size,
            sampler=sampler,
            batch_sampler=batch_sampler,
            worker_init_fn=worker_init_fn,
            prefetch_factor=prefetch_factor,
            timeout=timeout,
            persistent_workers=persistent_workers,
            multiprocessing_context=multiprocessing_context,
        )
        self.pin_memory = bool(pin_memory) and _can_pin()

    def _open_line(self) -> Line:
        line = super()._open_line()
        if not self.pin_memory:
            return line
        self._pinning = self._pinning or pinning_thread()
        return replace(line, read=Pinner(line, self._cursor, self._pinning).read)


def _seed_of(generator: torch.Generator, shards: bool) -> int | None:
    if not shards or this_replica()[1] == 1:
        # As torch's loader does, this moves the generator, so that the next loader gets another.
        seed, state = generator.initial_seed(), generator.get_state()
        drawn = torch.randint(2**53, (), generator=generator, device=generator.device)
        fresh = torch.Generator(generator.device).manual_seed(seed).get_state()
        return seed if torch.equal(state, fresh) else int(drawn)
    warnings.warn(
        "generator is not used, because ranks whose generators differ would read overlapping "
        "shards; pass seed instead",
        stacklevel=3,
    )
    return None


def _can_pin() -> bool:
    if not torch.cuda.is_available():
        warnings.warn("pin_memory is set, but there is no GPU: nothing is pinned", stacklevel=3)
    return torch.cuda.is_available()
