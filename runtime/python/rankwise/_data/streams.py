"""The trainer's side of an iterable dataset."""

import itertools
import marshal
import pickle
from collections import deque
from typing import Any

import cloudpickle

from rankwise._checkpoint.inline import from_plain, to_plain
from rankwise._core import ConfigError, LoaderCursor, LoaderPipeline
from rankwise._data.feeds import Delivery, PythonFeed, StartOver
from rankwise._data.replicas import this_replica
from rankwise._data.stream_fetch import Mark
from rankwise._state import ProcessState

_passes = itertools.count()


class StreamFeed(PythonFeed):
    """Takes one batch from each worker's iterator in turn, until all have ended."""

    def __init__(self, cursor: LoaderCursor, pipeline: LoaderPipeline, workers: int) -> None:
        """With no workers, the trainer iterates the dataset itself."""
        super().__init__(cursor, pipeline)
        self._has_copies = workers > 0
        self._marks = [Mark()] * (workers or 1)
        self._has_delivered = self._has_warned = False
        self._pass = self._seen = 0
        # The worker of each task in the pipeline.
        self._turns: deque[int] = deque()
        # The next batch to order from each worker that has not ended.
        self._numbers: dict[int, int] = {}
        # Workers whose last batch failed, so that their Mark is behind.
        self._unsure: set[int] = set()

    def seek(self) -> None:
        self._pipeline.cancel()
        self._turns.clear()
        self._unsure.clear()
        self._pass, self._seen = next(_passes), 0
        self._marks = [Mark()] * len(self._marks)
        if self._cursor.samples > 0:
            self._take_up(self._cursor.progress() or {})
        marks = enumerate(self._marks)
        self._numbers = {worker: mark.batches for worker, mark in marks if not mark.has_ended}
        for worker in filter(self._numbers.get, self._numbers):
            self._submit(worker, None)
        self._top_up()

    def progress(self) -> Any:
        if self._cursor.samples == 0:
            return None
        workers = [{**mark._asdict(), "state": self._plain(mark.state)} for mark in self._marks]
        return {"replicas": this_replica()[1], "workers": workers}

    def _take_up(self, progress: dict[str, Any]) -> None:
        """A state of version 1 has no marks, and its samples are counted off as they come."""
        replicas, count = this_replica()[1], len(self._marks)
        saved = progress.get("workers", [None] * progress.get("iterators", count))
        if len(saved) != count:
            self._cursor.begin_again(
                f"it was read by {len(saved)} workers and resumes with {count}"
            )
        elif progress.get("replicas", replicas) != replicas:
            self._cursor.begin_again(f"it was read by {progress['replicas']} replicas")
        elif "workers" in progress:
            self._marks = [_mark_from(entry) for entry in saved]
            self._seen = self._cursor.samples

    def _plain(self, state: bytes) -> Any:
        try:
            return to_plain(pickle.loads(state), "the dataset") if state else None
        except ConfigError as error:
            if not self._has_warned:
                ProcessState().log("warning", f"a stream resumes by replay, because {error}")
            self._has_warned = True
            return None

    def _submit(self, worker: int, number: int | None) -> None:
        details = marshal.dumps(
            (self._pass, number, tuple(self._marks[worker]), self._cursor.is_upgraded_epoch)
        )
        self._pipeline.submit(self._cursor, [], details, worker)
        self._turns.append(worker)

    def _top_up(self) -> None:
        numbers = self._numbers
        while numbers and self._pipeline.size() < self._pipeline.capacity():
            worker = min(numbers, key=numbers.__getitem__)
            self._submit(worker, numbers[worker])
            numbers[worker] += 1

    def _next(self) -> Delivery | None:
        while len(self._turns) > self._pipeline.size():
            self._unsure.add(self._turns.popleft())
        while self._numbers:
            self._top_up()
            arrays = self._pipeline.take()
            count = self._accept(self._turns.popleft(), *marshal.loads(arrays[0]))
            self._seen += count
            if self._seen - count < self._cursor.samples < self._seen:
                raise self._inside_a_batch()
            if self._seen > self._cursor.samples:
                self._cursor.deliver(self._seen)
                self._has_delivered = True
                self._top_up()
                return arrays, count
        if self._seen == 0 and self._has_delivered and self._has_copies:
            raise StartOver  # a dataset that uses itself up, which torch copies for each epoch
        return None

    def _accept(self, worker: int, count: int, digest_before: int, mark: Any) -> int:
        if worker not in self._numbers:
            return 0
        if digest_before != self._marks[worker].digest and worker not in self._unsure:
            self._cursor.begin_again("the dataset does not give the same samples a second time")
            raise StartOver
        self._unsure.discard(worker)
        reached = Mark(*mark)
        if count or reached.has_ended:
            self._marks[worker] = reached
        if reached.has_ended:
            del self._numbers[worker]
        return count


def _mark_from(entry: dict[str, Any]) -> Mark:
    state = entry["state"] and cloudpickle.dumps(from_plain(entry["state"], "the dataset"))
    return Mark(**{**entry, "state": state or b""})
