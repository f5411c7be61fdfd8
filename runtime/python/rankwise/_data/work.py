"""What a loader's workers are to do."""

import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rankwise._core import DataError, LoaderJob
from rankwise._data.collate import NumpyBatches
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
    replica: int = 0

    def collate(self, samples: Any, slot: LoaderJob | None) -> Any:
        if self.batch_size is None:
            return (self.collate_fn or self.batches.convert)(samples[0])
        if self.collate_fn:
            return self.collate_fn(samples)
        return self.batches.collate(samples, slot)


def failure(what: str) -> DataError:
    """For the exception being handled."""
    return DataError(printable(f"{what} failed:\n{traceback.format_exc().rstrip()}"))
