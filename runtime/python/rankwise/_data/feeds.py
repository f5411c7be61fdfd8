"""What _core.LoaderFeed is to the loader's own order, for orders that only Python can tell."""

import time
from typing import Any

from rankwise._core import ConfigError, LoaderCursor, LoaderPipeline

Delivery = tuple[Any, int]
"""A batch's arrays, and its number of samples."""


class StartOver(Exception):
    """The workers need fresh copies of the dataset, and the feed must seek again."""


class PythonFeed:
    def __init__(self, cursor: LoaderCursor, pipeline: LoaderPipeline) -> None:
        self._cursor = cursor
        self._pipeline = pipeline

    def seek(self) -> None:
        """Goes to the cursor's position, with the help of its `progress()`."""
        raise NotImplementedError

    def progress(self) -> Any:
        """What `seek` needs to get back to where the cursor is now."""
        raise NotImplementedError

    def _next(self) -> Delivery | None:
        raise NotImplementedError

    def next(self) -> Delivery | None:
        start, delivery = time.perf_counter_ns(), None
        try:
            delivery = self._next() if self._cursor.iterating else None
        finally:
            self._cursor.count_wait(time.perf_counter_ns() - start, delivery is not None)
        if delivery is None:
            self._cursor.end_iteration()
        return delivery

    def _inside_a_batch(self) -> ConfigError:
        return ConfigError(
            f"cannot resume at sample {self._cursor.samples}, which is inside a batch: "
            "this loader does not make the batches of the one that saved the state"
        )
