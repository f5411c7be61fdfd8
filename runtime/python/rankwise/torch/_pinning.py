"""Copies batches into page-locked memory, one batch ahead of the trainer."""

import time
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import torch
from torch.utils.data._utils.pin_memory import pin_memory

from rankwise._core import LoaderCursor
from rankwise._data.lines import Line


def _address(arrays: Any) -> int:
    """Tells slots apart. A slot is not used again while its arrays are held."""
    last = arrays[-1] if isinstance(arrays, list) else next(iter(arrays.values()))
    return int(last.__array_interface__["data"][0])


def pinning_thread() -> ThreadPoolExecutor:
    # A thread on the default device would open a context on another rank's GPU.
    device = torch.cuda.current_device()
    return ThreadPoolExecutor(1, "rankwise-pin", torch.cuda.set_device, (device,))


class Pinner:
    """Pinned memory comes from torch's allocator, which knows when a GPU has finished reading it.

    Pinning the slots would save this copy, but a worker could then overwrite a batch during a
    non-blocking transfer.
    """

    def __init__(self, line: Line, cursor: LoaderCursor, thread: ThreadPoolExecutor) -> None:
        self._line = line
        self._cursor = cursor
        self._thread = thread
        self._ahead: tuple[Any, Future[Any]] | None = None

    def read(self, arrays: Any) -> Any:
        start = time.perf_counter_ns()
        ahead, self._ahead = self._ahead, None
        if ahead and _address(ahead[0]) == _address(arrays):
            batch = ahead[1].result()
        else:
            batch = self._read_and_pin(arrays)
        if upcoming := self._line.pipeline.peek():
            self._ahead = (upcoming, self._thread.submit(self._read_and_pin, upcoming))
        self._cursor.count_wait(time.perf_counter_ns() - start, False)
        return batch

    def _read_and_pin(self, arrays: Any) -> Any:
        return pin_memory(self._line.read(arrays))  # type: ignore[no-untyped-call]
