"""Numbered checkpoints that a restarted job resumes from."""

import atexit
import contextlib
import operator
import os
import sys
import threading
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, SupportsIndex

from rankwise import _core, _seeds
from rankwise._checkpoint.flatten import FlatState, flatten
from rankwise._checkpoint.overlap import Overlap
from rankwise._checkpoint.rebuild import rebuild
from rankwise._core import Checkpoint
from rankwise._state import ProcessState, describe_error

if TYPE_CHECKING:
    from rankwise._checkpoint.pytrees import Tree

__all__ = ["Checkpoint", "Checkpoints"]

Location = str | os.PathLike[str]

# Python has joined its threads by then, so a future that is not done will hardly ever be.
_PATIENCE_AT_EXIT = 5.0


class Stateful(Protocol):
    def state_dict(self) -> Any: ...
    def load_state_dict(self, state: Any, /) -> Any: ...


class Checkpoints:
    """Checkpoints in a folder that all ranks share, or under an s3:// URL.

    They hold the generators, what you `track`, and any files that you write. A save that fails or
    is killed at any moment leaves the previous checkpoint usable. Constructing it is collective.

    The last `keep` stay, or all of them with `None`. A job with no checkpoint of its own begins at
    `start_from`, which is only read. `ephemeral` accepts a folder that dies with the pod.

    Snapshots are taken every `snapshot_every` steps, or else as often as 3% of the time allows.
    They go to another node unless `peer_copy` is false, and to storage every `persist_seconds`.
    With `None` for the directory, there are only snapshots.
    """

    def __init__(
        self,
        directory: Location | None,
        keep: int | None = 3,
        *,
        start_from: Location | None = None,
        ephemeral: bool = False,
        snapshot_every: int | None = None,
        persist_seconds: float = 600,
        peer_copy: bool = True,
    ) -> None:
        self._run = _core.CheckpointRun(
            None if directory is None else os.fsencode(directory),
            None if keep is None else operator.index(keep),
            None if start_from is None else os.fsencode(start_from),
            ephemeral,
            None if snapshot_every is None else operator.index(snapshot_every),
            float(persist_seconds),
            bool(peer_copy),
        )
        self._overlap = Overlap(self._run.await_copies)
        self._tracked: dict[str, Stateful] = {}
        self._trees: list[Tree] = []
        self._unentered: str | None = None
        self._resumed_step = 0
        weakref.finalize(self, _close, self._run)

    @staticmethod
    def find_latest(directory: Location) -> Checkpoint | None:
        """The latest whole checkpoint, for a reader: it writes nothing and needs no other rank."""
        return _core.find_latest_checkpoint(os.fsencode(directory))

    @property
    def run(self) -> int:
        """The number under which this run saves."""
        return self._run.number

    @property
    def latest(self) -> Checkpoint | None:
        """The one that was found, and after a save or a snapshot, that one."""
        return self._run.latest()

    def track(self, stateful: Any, name: str = "loader", replicated: bool | None = None) -> Any:
        """Saves and restores a model, an optimizer, a loader, or anything with a `state_dict()`.

        `replicated` says whether all data-parallel replicas hold the same tensors. With `None`,
        parameters and their optimizer state are, and other tensors are each rank's own.

        For a pytree of JAX's arrays, it returns a holder whose `value` is what is tracked.
        """
        holder = None
        if not (hasattr(stateful, "state_dict") and hasattr(stateful, "load_state_dict")):
            stateful = holder = _holder_of(stateful, name)
        stateful = without_wrappers(stateful)
        flatten(stateful, name)  # what cannot be saved is refused now
        self._run.track(name, replicated)
        self._tracked[name] = stateful
        if holder:
            self._trees.append(holder)
        return holder

    def resume(self, step: SupportsIndex | None = None) -> Checkpoint | None:
        """Restores this rank's generators and what is tracked, and returns the checkpoint.

        That is `latest`, or the one of `step`. Call it after the model is built and seeded.
        """
        found = self._run.begin_resume(None if step is None else operator.index(step))
        if found is None:
            return None
        for name, stateful in self._tracked.items():
            stateful.load_state_dict(rebuild(found, name, self._tracked))
        generators: Any = found.generators()
        if found.resized:
            _seeds.reseed_after_resize(generators, found.checkpoint.step)
        else:
            _seeds.load_rng_state_dict(generators)
        if loaders := _loaders_module():
            loaders.note_torch_seed()
        self._run.finish_resume(found)
        self._resumed_step = found.checkpoint.step
        if loaders:
            loaders.adopt_all_progress()
        return found.checkpoint

    def _peek(self, name: str) -> Any:
        """The state that `resume` will give to what is tracked under `name`, if there is one."""
        found = self._run.begin_resume(None) if self.latest else None
        return found and rebuild(found, name, self._tracked)

    def save(
        self, step: SupportsIndex, pin: bool = False
    ) -> contextlib.AbstractContextManager[Path]:
        """Collective: saves what is tracked, and gives every rank a folder for files of its own.

        After the block, the checkpoint is in storage. It may take any time without counting as a
        hang. With `pin`, it is never pruned.
        """
        if self._unentered is not None:
            message, self._unentered = self._unentered, None
            raise _core.ConfigError(message)
        self._unentered = f"save({step}) saved nothing: write `with checkpoints.save(step):`"
        block = self._saving(step, pin)
        weakref.finalize(block, self._report_unentered)
        return block

    def _report_unentered(self) -> None:
        if self._unentered is not None:
            ProcessState().log("error", self._unentered, main_process_only=False)

    @contextlib.contextmanager
    def _saving(self, step: SupportsIndex, pin: bool) -> Iterator[Path]:
        self._unentered = None
        folder = self._run.begin_save(operator.index(step), pin, _is_failing())
        try:
            yield folder
            state = self._state(operator.index(step))
        except BaseException as error:
            self._run.fail_save(describe_error(error))
            raise
        self._run.finish_save(*state)

    def snapshot(self, step: SupportsIndex, force: bool = False) -> bool:
        """Collective, for the end of every step: copies what is tracked into memory that outlives
        the ranks, if that is due or the job is stopping. Says whether it did."""
        step = operator.index(step)
        if not self._run.begin_snapshot(step, bool(force), _is_failing()):
            return False
        try:
            state = self._state(step)
            steady = self._overlap.steady_addresses(self._tracked.values())
        except BaseException as error:
            self._run.fail_snapshot(step, describe_error(error))
            raise
        self._run.finish_snapshot(step, *state, steady)
        self._overlap.guard()
        return True

    def _state(self, step: int) -> tuple[Any, dict[str, FlatState]]:
        for tree in self._trees if step > self._resumed_step else ():
            tree.require_in_use()
        tracked = {name: flatten(stateful, name) for name, stateful in self._tracked.items()}
        generators = _seeds.rng_state_dict()
        if loaders := _loaders_module():
            loaders.describe_all_progress()
        return generators, tracked

    def commit_after(self, future: Any) -> None:
        """Inside `save`, on any ranks: the block ends at once, and counts when `future` is done."""
        if not hasattr(future, "add_done_callback"):
            raise TypeError(f"commit_after takes a future, got a {type(future).__name__}")
        outcome = self._run.commit_after()
        future.add_done_callback(lambda done: self._pass_on(done, outcome))

    def flush(self) -> None:
        """Collective: waits until a save with `commit_after` counts and the newest snapshot is in
        storage, and raises if either failed."""
        self._run.flush()

    # A method, so that the future keeps this object alive.
    def _pass_on(self, future: Any, outcome: _core.WriteOutcome) -> None:
        try:
            future.result() if hasattr(future, "result") else future.wait()
        except BaseException as error:
            outcome.fail(describe_error(error))
        else:
            outcome.succeed()


def _holder_of(tree: object, name: str) -> "Tree":
    if "jax" in sys.modules:
        from rankwise._checkpoint.pytrees import Tree, has_arrays

        if has_arrays(tree):
            return Tree(tree, name)
    raise TypeError(
        f"a {type(tree).__name__} cannot be tracked: it needs state_dict and load_state_dict"
    )


def _is_failing() -> bool:
    return not isinstance(sys.exc_info()[1], SystemExit | None)


def _loaders_module() -> Any:
    """A program that has not imported it has no loaders."""
    return sys.modules.get("rankwise._data.loader")


def without_wrappers(stateful: Any) -> Any:
    """DDP and torch.compile only put a prefix on each key, which would tie a checkpoint to them."""
    distributed = sys.modules.get("torch.nn.parallel.distributed")
    compiler = sys.modules.get("torch._dynamo.eval_frame")
    if distributed and type(stateful) is distributed.DistributedDataParallel:
        return without_wrappers(stateful.module)
    if compiler and isinstance(stateful, compiler.OptimizedModule):
        return without_wrappers(stateful._orig_mod)
    return stateful


def _close(run: _core.CheckpointRun) -> None:
    if threading.current_thread() is threading.main_thread():
        run.close(_PATIENCE_AT_EXIT)
    else:
        # The collector may be running in one of the threads that closing waits for.
        atexit.register(run.close, _PATIENCE_AT_EXIT)
