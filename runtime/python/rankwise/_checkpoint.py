"""Numbered checkpoints that a restarted job resumes from."""

import contextlib
import operator
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol, SupportsIndex

from rankwise import _core, _seeds
from rankwise._core import Checkpoint
from rankwise._state import describe_error

__all__ = ["Checkpoint", "Checkpoints"]


class Stateful(Protocol):
    def state_dict(self) -> Any: ...
    def load_state_dict(self, state: Any, /) -> Any: ...


class Checkpoints:
    """Checkpoints in a directory that all ranks share. Constructing it is collective.

    You write the model; the generators and whatever you `track` are stored with it. A save that
    fails or is killed at any moment leaves the previous checkpoint usable. The last `keep` stay,
    or all of them with `None`.
    """

    def __init__(self, directory: str | os.PathLike[str], keep: int | None = 3) -> None:
        self._run = _core.CheckpointRun(directory, keep)
        self._tracked: dict[str, Stateful] = {}

    @staticmethod
    def find_latest(directory: str | os.PathLike[str]) -> Checkpoint | None:
        """The latest whole checkpoint, for a reader: it writes nothing and needs no other rank."""
        return _core.find_latest_checkpoint(directory)

    @property
    def run(self) -> int:
        return self._run.number

    @property
    def latest(self) -> Checkpoint | None:
        """The one that was found, and after a save, that one."""
        return self._run.latest

    def track(self, stateful: Stateful, name: str = "loader") -> None:
        """Saves and restores a loader, or anything else whose `state_dict()` is plain JSON."""
        if not (hasattr(stateful, "state_dict") and hasattr(stateful, "load_state_dict")):
            raise TypeError(
                f"a {type(stateful).__name__} cannot be tracked: "
                "it needs state_dict and load_state_dict"
            )
        self._run.add_tracked_name(name)
        self._tracked[name] = stateful

    def resume(self) -> Checkpoint | None:
        """Restores this rank's generators and what is tracked from `latest`, and returns it.

        Call it after the model is built and seeded. After a resize, generators are derived afresh
        and tracked objects get the state of rank 0.
        """
        found = self._run.resume()
        if found is None:
            return None
        generators: Any = found.state.generators
        tracked: Any = found.state.tracked
        for name, stateful in self._tracked.items():
            stateful.load_state_dict(tracked[name])
        if found.resized:
            _seeds.reseed_after_resize(generators, found.checkpoint.step)
        else:
            _seeds.load_rng_state_dict(generators)
        return found.checkpoint

    @contextlib.contextmanager
    def save(self, step: SupportsIndex) -> Iterator[Path]:
        """Collective: gives every rank the same new folder to write into.

        After the block, all that they wrote and closed there is on disk. It may take any time
        without counting as a hang.
        """
        folder = self._run.begin_save(operator.index(step))
        try:
            yield folder
            tracked = {name: stateful.state_dict() for name, stateful in self._tracked.items()}
            state = _core.RankState(_seeds.rng_state_dict(), tracked)
        except BaseException as error:
            self._run.fail_save(describe_error(error))
            raise
        self._run.finish_save(state)
