"""One epoch of any training loader, which can be left between two batches and taken up again."""

import copy
import itertools
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from rankwise import _core
from rankwise._checkpoint.inline import from_plain, to_plain
from rankwise._data.loader import DataLoader as OurLoader
from rankwise._data.sampler_randomness import GlobalDraws, own_states, set_own_states
from rankwise._data.seeding import Generators
from rankwise._state import ProcessState

State = dict[str, Any]

_KEYS_AT_ONCE = 16
_ORDER = 2**64 - 1  # among the ids that seed batches


class Feed(ABC):
    def __init__(self, loader: Any) -> None:
        self.loader = loader

    @abstractmethod
    def begin(self, epoch: int, skip: int, saved: State | None) -> Iterator[Any]:
        """The epoch without its first `skip` batches. `saved` is from that very place, if any."""

    @abstractmethod
    def state(self) -> State:
        """After the batches that were taken."""

    def state_between_epochs(self) -> State:
        return {}

    def load_between_epochs(self, state: State) -> None:  # noqa: B027
        pass


def feed_for(loader: Any) -> Feed:
    if isinstance(loader, OurLoader):
        return OurFeed(loader)
    if _is_torchs(loader) and not isinstance(loader.dataset, torch.utils.data.IterableDataset):
        return KeyFeed(loader)
    if hasattr(type(loader), "state_dict") and hasattr(type(loader), "load_state_dict"):
        return StatefulFeed(loader)
    return ReplayFeed(loader)


def _is_torchs(loader: Any) -> bool:
    """It may be a subclass, but not one that iterates in a way of its own."""
    methods = ("__iter__", "_get_iterator")
    plain = torch.utils.data.DataLoader
    return all(getattr(type(loader), name, None) is getattr(plain, name) for name in methods)


class StatefulFeed(Feed):
    def begin(self, epoch: int, skip: int, saved: State | None) -> Iterator[Any]:
        if saved:
            self.loader.load_state_dict(saved["loader"])
        return itertools.islice(self.loader, 0 if saved else skip, None)

    def state(self) -> State:
        return {"loader": self.loader.state_dict()}


class OurFeed(StatefulFeed):
    def begin(self, epoch: int, skip: int, saved: State | None) -> Iterator[Any]:
        if saved:
            self.loader.load_state_dict(saved["loader"])
        self.loader.set_epoch(epoch)
        return itertools.islice(
            self.loader, 0 if saved else skip - self.loader._move_past(skip), None
        )

    def state_between_epochs(self) -> State:
        return self.state()

    def load_between_epochs(self, state: State) -> None:
        self.loader.load_state_dict(state["loader"])


class _DrawingFeed(Feed):
    """The epoch is a function of one draw from torch's generator, and of the loader's own ones."""

    def state(self) -> State:
        return {
            "seed": self._seed,
            **self._generators,
            "mark": self._mark,
            "ranks": ProcessState().world_size,
        }

    def state_between_epochs(self) -> State:
        return {"generators": to_plain(own_states(self.loader), "the loader")}

    def load_between_epochs(self, state: State) -> None:
        set_own_states(self.loader, from_plain(state["generators"], "the loader"))

    def _start(self, epoch: int, saved: State | None) -> None:
        if saved:
            self.load_between_epochs(saved)
        self._epoch, self._generators = epoch, self.state_between_epochs()
        self._seed = saved["seed"] if saved else int(torch.randint(2**62, (), device="cpu"))
        self._draws = GlobalDraws(self._seeds(_ORDER))
        self._mark: int | None = None
        # Another number of ranks deals out other batches.
        is_comparable = saved and saved["ranks"] == ProcessState().world_size
        self._saved_mark = saved["mark"] if saved and is_comparable else None

    def _seeds(self, *ids: int) -> list[int]:
        return list(_core.batch_seeds(self._seed, self._epoch, list(ids)))

    def _note_first(self, first: Any) -> None:
        self._mark = _mark_of(first)
        if self._saved_mark not in (None, self._mark):
            raise _core.ConfigError(
                f"cannot resume in epoch {self._epoch}: the training loader does not repeat its "
                "order, so samples would be skipped and others seen twice. Make it a function of "
                "the epoch and of seeded generators, or give it state_dict and load_state_dict"
            )


class KeyFeed(_DrawingFeed):
    """torch's loader over a dataset with keys. Skipping reads no samples."""

    def __init__(self, loader: Any) -> None:
        super().__init__(loader)
        self._sampler = loader._index_sampler
        self._keys = _Keys()
        # A copy, because users and frameworks look at the original's samplers.
        self._twin = copy.copy(loader)
        place = "sampler" if loader.batch_sampler is None else "batch_sampler"
        vars(self._twin).update(
            {place: self._keys}, _iterator=None, in_order=True, generator=torch.Generator()
        )

    def begin(self, epoch: int, skip: int, saved: State | None) -> Iterator[Any]:
        self._start(epoch, saved)
        keys = self._drawn_keys()
        if first := list(itertools.islice(keys, 1)):
            self._note_first(first)
        rest = itertools.islice(enumerate(itertools.chain(first, keys)), skip, None)
        rank = ProcessState().rank
        self._keys.rest = (
            _SeedsItsWorker(self._seeds(rank, number), key) if self._twin.num_workers else key
            for number, key in rest
        )
        self._twin.generator.manual_seed(self._seeds(rank)[0])
        return iter(self._twin)

    def _drawn_keys(self) -> Iterator[Any]:
        with self._draws.in_use():
            keys = iter(self._sampler)
        while True:
            with self._draws.in_use():  # which costs more than a batch of keys
                some = list(map(copy.copy, itertools.islice(keys, _KEYS_AT_ONCE)))
            if not some:
                return
            yield from some


class _Keys:
    rest: Iterator[Any]

    def __iter__(self) -> Iterator[Any]:
        return self.rest


class _SeedsItsWorker:
    """A worker unpickles each task just before it does it, so what a batch draws depends neither
    on the batches before it nor on the worker."""

    def __init__(self, seeds: list[int], key: Any) -> None:
        self._arguments = seeds, key

    def __reduce__(self) -> tuple[Any, ...]:
        return _seed_worker, self._arguments


def _seed_worker(seeds: list[int], key: Any) -> Any:
    Generators().seed(seeds)
    return key


class ReplayFeed(_DrawingFeed):
    """Anything else, such as a stream. Skipping reads the epoch again up to that place."""

    def begin(self, epoch: int, skip: int, saved: State | None) -> Iterator[Any]:
        self._start(epoch, saved)
        # Workers that stayed would carry their generators on from an earlier epoch.
        for loader in (self.loader, getattr(self.loader, "base_dataloader", None)):
            if "persistent_workers" in getattr(loader, "__dict__", ()):
                vars(loader).update(persistent_workers=False, in_order=True)
        self._mark = self._saved_mark
        batches = self._drawn_batches()
        for _ in itertools.islice(batches, skip):
            _core.note_alive()
        return batches

    def _drawn_batches(self) -> Iterator[Any]:
        with self._draws.in_use():
            batches = iter(self.loader)
        for number in itertools.count():
            with self._draws.in_use():
                taken = list(itertools.islice(batches, 1))
            if not taken:
                return
            if number == 0:
                self._note_first(taken)
            yield taken.pop()


def _mark_of(value: Any) -> int:
    """Of the numbers and text in it."""
    mark = 0
    for leaf in tree_leaves(value):
        if hasattr(leaf, "items"):
            leaf = _mark_of(dict(leaf.items()))
        elif isinstance(leaf, torch.Tensor) and leaf.layout == torch.strided and not leaf.is_nested:
            leaf = leaf.flatten()[:4096].tolist()
        elif type(leaf).__module__ == "numpy":
            leaf = leaf.flatten()[:4096].tolist() if not leaf.dtype.hasobject else None
        if isinstance(leaf, int | float | str | list):
            mark = zlib.crc32(ascii(leaf).encode(), mark)
    return mark
