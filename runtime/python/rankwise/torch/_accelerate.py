"""Makes `Accelerator.prepare` treat our loader as it does torch's, which alone it knows."""

import functools
import itertools
import sys
from collections.abc import Iterator
from typing import Any

import torch

from rankwise._data.pool import ForkedPool
from rankwise._data.replicas import this_replica
from rankwise._import_hook import when_imported
from rankwise.torch._loader import DataLoader


def install() -> None:
    when_imported("accelerate.accelerator", _patch)
    for module in (
        "accelerate.data_loader",
        "accelerate.accelerator",
        "accelerate",
        "transformers.trainer",
    ):
        when_imported(module, functools.partial(_patch_skipping, module))


def _patch_skipping(name: str) -> None:
    """accelerate's own makes a loader of torch's, whose workers would draw other numbers."""
    module: Any = sys.modules[name]
    skip = module.skip_first_batches

    @functools.wraps(skip)
    def skip_ours(dataloader: Any, num_batches: int = 0) -> Any:
        base = getattr(dataloader, "__dict__", {}).get("base_dataloader", dataloader)
        ours = getattr(base, "__dict__", {}).get("_rankwise", base)
        if not issubclass(type(ours), DataLoader):
            return skip(dataloader, num_batches)
        return _Rest(dataloader, ours, num_batches)

    module.skip_first_batches = skip_ours


class _Rest:
    """The next epoch of a loader, without its first batches."""

    def __init__(self, prepared: Any, ours: DataLoader, batches: int) -> None:
        self._prepared, self._ours, self._batches = prepared, ours, batches

    def __getattr__(self, name: str) -> Any:
        return getattr(self._prepared, name)

    def __len__(self) -> int:
        return len(self._prepared) - self._batches

    def __iter__(self) -> Iterator[Any]:
        if hasattr(self._prepared, "iteration"):
            self._ours.set_epoch(self._prepared.iteration)
        moved = self._ours._move_past(self._batches)
        yield from itertools.islice(self._prepared, self._batches - moved, None)


def _patch() -> None:
    accelerator: Any = sys.modules["accelerate.accelerator"].Accelerator
    prepare_one, prepare_loader = accelerator._prepare_one, accelerator.prepare_data_loader

    @functools.wraps(prepare_one)
    def one(self: Any, obj: Any, first_pass: bool = False, device_placement: Any = None) -> Any:
        if first_pass and issubclass(type(obj), DataLoader):
            return self.prepare_data_loader(obj, device_placement)
        return prepare_one(self, obj, first_pass, device_placement)

    @functools.wraps(prepare_loader)
    def loader(
        self: Any, data_loader: Any, device_placement: Any = None, *more: Any, **named: Any
    ) -> Any:
        if not issubclass(type(data_loader), DataLoader):
            return prepare_loader(self, data_loader, device_placement, *more, **named)
        if data_loader._order.splits and not self.split_batches:
            places = self.device_placement if device_placement is None else device_placement
            return _prepared_type()(data_loader, self.device if places else None)
        return _on_our_workers(
            prepare_loader(self, _twin(data_loader), device_placement, *more, **named), data_loader
        )

    accelerator._prepare_one, accelerator.prepare_data_loader = one, loader


@functools.cache
def _prepared_type() -> type:
    accelerate: Any = sys.modules["accelerate"]

    class Prepared(accelerate.data_loader.DataLoaderShard):  # type: ignore[misc]
        """A loader that shards by itself. Gathering needs equal batches, and drops the excess."""

        rng_types = synchronized_generator = None

        def __init__(self, loader: DataLoader, device: torch.device | None) -> None:
            loader._order.fills_batches, loader._is_connected = True, False
            self.base_dataloader, self.device = loader, device
            self.gradient_state = accelerate.state.GradientState()
            self._drop_last, self._is_accelerate_prepared = loader.drop_last, True
            self.set_epoch, self.state_dict = loader.set_epoch, loader.state_dict

        @property
        def total_batch_size(self) -> int:
            return int((self.base_dataloader.batch_size or 1) * this_replica()[1])

        def __iter__(self) -> Iterator[Any]:
            self.begin()
            try:
                for batch in self.base_dataloader:
                    self.end_of_dataloader = not self.base_dataloader._cursor.iterating
                    yield (
                        accelerate.utils.send_to_device(batch, self.device)
                        if self.device
                        else batch
                    )
            finally:
                self.end()

    return Prepared


def _twin(loader: DataLoader) -> Any:
    """torch's loader over the whole of the data, for accelerate to divide."""
    order: dict[str, Any] = {"batch_sampler": loader._order.batch_sampler}
    if loader._order.batch_sampler is None:
        order = {"batch_size": loader.batch_size, "drop_last": loader.drop_last}
        order |= {"sampler": loader._order.sampler, "shuffle": loader._order.shuffle or None}
    return torch.utils.data.DataLoader(loader.dataset, collate_fn=loader.collate_fn, **order)


def _on_our_workers(prepared: Any, original: DataLoader) -> Any:
    base = prepared.base_dataloader
    if isinstance(base.dataset, torch.utils.data.IterableDataset):
        order = {"batch_size": base.batch_size, "drop_last": base.drop_last}
    elif base.batch_sampler is None:
        order = {"batch_size": None, "sampler": base.sampler}
    else:
        order = {"batch_sampler": base.batch_sampler}
    forks = isinstance(original._lines.pool, ForkedPool)
    ours = DataLoader(
        base.dataset,
        collate_fn=original.collate_fn,
        worker_init_fn=original.worker_init_fn,
        pin_memory=original.pin_memory,
        timeout=original.timeout,
        seed=original._cursor.seed,
        prefetch_factor=original.prefetch_factor,
        **(
            {"num_workers": original.num_workers, "multiprocessing_context": "fork"}
            if forks
            else {"workers": original._lines.pool}
        ),
        **order,
    )

    def iterate() -> Iterator[Any]:
        if hasattr(prepared, "iteration"):
            ours.set_epoch(prepared.iteration)
        return iter(ours)

    base._get_iterator, base._rankwise = iterate, ours
    return prepared
