"""A loader's order in the shape of torch's samplers, where frameworks look for it."""

import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from rankwise._core import MAX_LOADER_BATCH_SIZE
from rankwise._data.arguments import whole_number

if TYPE_CHECKING:
    from rankwise._data.loader import DataLoader


class SamplerView:
    """This replica's keys. Lightning and Trainer tell a loader its epoch through `set_epoch`."""

    def __init__(self, loader: "DataLoader") -> None:
        self._loader = loader

    def __iter__(self) -> Iterator[Any]:
        return itertools.chain.from_iterable(self._loader._key_batches())

    def __len__(self) -> int:
        given = self._loader._order.sampler
        return sum(1 for _ in self) if given is None else len(given)

    def set_epoch(self, epoch: int) -> None:
        self._loader.set_epoch(epoch)


class BatchSamplerView:
    """The keys of each batch of the present epoch. Iterating it does not move the loader."""

    def __init__(self, loader: "DataLoader") -> None:
        self._loader = loader
        self.sampler = SamplerView(loader)

    @property
    def drop_last(self) -> bool:
        return self._loader.drop_last

    @property
    def batch_size(self) -> int | None:
        return self._loader.batch_size

    @batch_size.setter
    def batch_size(self, size: int) -> None:
        self._loader._work.batch_size = whole_number("batch_size", size, 1, MAX_LOADER_BATCH_SIZE)
        self._loader._is_connected = False

    def __iter__(self) -> Iterator[list[Any]]:
        return self._loader._key_batches()

    def __len__(self) -> int:
        return len(self._loader)

    def set_epoch(self, epoch: int) -> None:
        self._loader.set_epoch(epoch)
