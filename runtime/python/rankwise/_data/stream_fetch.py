"""One worker's passes over an iterable dataset."""

import contextlib
import inspect
import marshal
import pickle
import sys
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

from rankwise import _core
from rankwise._core import LoaderJob
from rankwise._data import datapipes
from rankwise._data.stream_randomness import StreamRandomness, positions
from rankwise._data.tensors import is_tensor
from rankwise._data.work import Work, failure
from rankwise._state import ProcessState, describe_error

_END = object()


class Mark(NamedTuple):
    """How far a pass has come."""

    batches: int = 0
    samples: int = 0
    digest: int = 0
    """Of all its samples, in order."""
    has_ended: bool = False
    draws_as_it_goes: bool = False
    """From the global generators, after its first sample."""
    state: bytes = b""
    """The dataset's own, pickled."""


def has_own_state(dataset: Any) -> bool:
    """Whether `state_dict()` tells all that is needed to go on."""
    if not (hasattr(dataset, "state_dict") and hasattr(dataset, "load_state_dict")):
        return False
    try:
        inspect.signature(dataset.state_dict).bind()
    except TypeError:
        return False  # litdata's wants to be told its position
    return not _has_shuffle_buffer(getattr(dataset, "_ex_iterable", None))


def _has_shuffle_buffer(stage: Any) -> bool:
    """Hugging Face's states leave out what a buffer holds, so those samples would be skipped."""
    inner = [getattr(stage, "ex_iterable", None), *getattr(stage, "ex_iterables", ())]
    return "BufferShuffled" in type(stage).__name__ or any(
        _has_shuffle_buffer(each) for each in inner if each is not None
    )


def digest_of(value: Any, digest: int, depth: int = 0) -> int:
    """The same for equal samples in any process. What cannot be looked into adds only its type."""
    if is_tensor(value) and value.layout == sys.modules["torch"].strided:
        flat = value.detach().cpu().contiguous().reshape(-1)
        value = flat.view(sys.modules["torch"].uint8).numpy() if len(flat) else None
    elif hasattr(value, "__array_interface__") or hasattr(value, "__array__"):
        with contextlib.suppress(Exception):
            value = np.asarray(value)
    if isinstance(value, np.ndarray):
        if not value.dtype.hasobject:
            return _core.hash_bytes(np.ascontiguousarray(value).reshape(-1).view(np.uint8), digest)
        value = value.tolist()
    if isinstance(value, bytes):
        return _core.hash_bytes(value, digest)
    if not isinstance(value, set | frozenset):  # whose order differs between processes
        with contextlib.suppress(ValueError):
            return _core.hash_bytes(marshal.dumps(value, 2), digest)
    digest = _core.hash_bytes(type(value).__name__.encode(), digest)
    members = value if isinstance(value, Mapping) else getattr(value, "__dict__", {})
    for item in value if isinstance(value, list | tuple) else members.values():
        digest = digest_of(item, digest, depth + 1) if depth < 6 else digest
    return digest


class StreamFetcher:
    """A task's details are the pass, the number of a batch, the last Mark that was delivered, and
    whether the epoch is that of a state of version 1.

    The batch's first array is its number of samples, the digest before them, and the Mark after. A
    task with no number asks only to go to its Mark.
    """

    def __init__(self, work: Work, worker: int, randomness: StreamRandomness) -> None:
        """`randomness` has seen `worker_init_fn`."""
        self._work, self._worker, self._randomness = work, worker, randomness
        self._has_state = has_own_state(work.dataset)
        self._pass = -1
        self._iterator: Iterator[Any] | None = None
        self._batches = self._samples = self._digest = 0
        self._has_ended = self._draws_as_it_goes = self._is_upgraded = False

    def fetch(self, job: LoaderJob, slot: LoaderJob | None) -> Any:
        this_pass, number, delivered, self._is_upgraded = marshal.loads(job.details)
        work, wanted = self._work, self._work.batch_size or 1
        try:
            if this_pass != self._pass:
                self._go_to(job, Mark(*delivered))
                self._pass = this_pass
            while self._batches < (number or 0):  # made by a worker that has died
                with contextlib.suppress(Exception):
                    self._draw(job, wanted)
            before = self._digest
            samples = [] if number is None else self._draw(job, wanted)
            count = 0 if work.drop_last and len(samples) < wanted else len(samples)
            job.store(marshal.dumps((count, before, tuple(self._mark(with_state=count > 0)))))
            return work.collate(samples, slot) if count else None
        except (Exception, SystemExit) as error:
            what = "resuming" if number is None else f"batch {number} of"
            raise failure(f"{what} worker {self._worker}'s iterator") from error

    def _mark(self, with_state: bool) -> Mark:
        counts = (self._batches, self._samples, self._digest)
        state = self._own_state() if with_state else b""
        return Mark(*counts, self._has_ended, self._draws_as_it_goes, state)

    def _go_to(self, job: LoaderJob, mark: Mark) -> None:
        self._randomness.begin_pass()
        self._iterator, self._has_ended = None, False
        self._batches = self._samples = self._digest = 0
        self._draws_as_it_goes = mark.draws_as_it_goes
        if mark.state and self._has_state:
            self._work.dataset.load_state_dict(pickle.loads(mark.state))
            self._samples, self._digest = mark.samples, mark.digest
        while self._samples < mark.samples and not self._has_ended:
            if self._batches > mark.batches + mark.samples:
                break
            # Either it failed the first time too, or the digest will tell.
            with contextlib.suppress(Exception):
                self._draw(job, min(self._work.batch_size or 1, mark.samples - self._samples))
        self._batches = mark.batches

    def _draw(self, job: LoaderJob, count: int) -> list[Any]:
        # A dataset that drew only as it began, as for a shuffle, must draw the same after a resume.
        is_first = self._iterator is None
        number = 0 if is_first and not self._draws_as_it_goes else self._batches
        seeds = _core.batch_seeds(job.seed, job.epoch, [self._work.replica, self._worker, number])
        self._batches += 1
        with self._randomness.seeded(seeds, follows_dataset=not self._is_upgraded):
            samples = self._begin(job) if is_first else []
            watches = self._has_state and not self._draws_as_it_goes
            before = watches and positions()
            samples += self._take(count - len(samples))
            self._draws_as_it_goes |= watches and before != positions()
        return samples

    def _begin(self, job: LoaderJob) -> list[Any]:
        dataset = self._work.dataset
        self._iterator = iter(())  # in case the next lines raise
        datapipes.begin_pass(dataset, _core.batch_seeds(job.seed, job.epoch, [])[0])
        self._iterator = iter(dataset)
        samples = self._take(1)
        if self._has_state and hasattr(dataset, "_starting_state_dict"):
            dataset.load_state_dict(None)  # or Hugging Face's would begin every pass there
        return samples

    def _take(self, count: int) -> list[Any]:
        assert self._iterator is not None
        samples: list[Any] = []
        # Not by islice or a for loop, which would call __iter__ again.
        while len(samples) < count and not self._has_ended:
            sample = next(self._iterator, _END)
            self._has_ended = sample is _END
            if not self._has_ended:
                samples.append(sample)
                self._samples += 1
                self._digest = digest_of(sample, self._digest)
        return samples

    def _own_state(self) -> bytes:
        try:
            return cloudpickle.dumps(self._work.dataset.state_dict()) if self._has_state else b""
        except Exception as error:
            self._has_state = False
            message = f"a stream resumes by replay, as its state_dict gave {describe_error(error)}"
            ProcessState().log("warning", message)
            return b""
