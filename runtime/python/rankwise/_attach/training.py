"""What `attach` does in either framework. An adapter calls it at the right points of the loop."""

import copy
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import torch

from rankwise import _core, _seeds
from rankwise._attach.feeds import Feed, OurFeed, State
from rankwise._attach.weights import Weights
from rankwise._checkpoint import Checkpoints
from rankwise._core import ConfigError
from rankwise._state import ProcessState

Place = str | os.PathLike[str] | Checkpoints

_NAME = "trainer"
_VERSION = 1
_places_in_use: set[object] = set()


def refuse(what: str, advice: str = "") -> NoReturn:
    raise ConfigError(f"attach cannot resume {what} exactly" + (advice and f"; {advice}"))


def require_release(name: str, version: str, oldest: tuple[int, int], next_major: int) -> None:
    if not oldest <= tuple(map(int, version.split(".")[:2])) < (next_major,):
        refuse(
            f"{name} {version}", f"it needs {oldest[0]}.{oldest[1]} or later, before {next_major}"
        )


class Training:
    """One call of `train()` or `fit()`. Constructing it is collective.

    `describe` gives the framework's own small state, and `restore` takes it back.
    """

    follows_rank_0 = True

    def __init__(
        self,
        place: Place,
        ranks: tuple[int, int],
        describe: Callable[[], State],
        restore: Callable[[State], None],
    ) -> None:
        self._process = ProcessState()
        _require_same_ranks(self._process, *ranks)
        self._checkpoints = _open(place)
        self._describe, self._restore = describe, restore
        self._now: Callable[[], State] = dict
        self._generators: Any = None
        self._step: int | None = None
        self._checkpoints.track(self, _NAME)
        self.saved: State | None = self._checkpoints._peek(_NAME)
        """What the training resumes from."""
        if self.saved and self.saved["version"] != _VERSION:
            raise ConfigError("the checkpoints were written by a later release's attach")
        self.wants_snapshot = False
        """After the framework's own save, which would otherwise be made a second time."""

    def has_finished(self, limits: object) -> bool:
        """With other limits than it ended under, it goes on."""
        return self.saved is not None and self.saved["ended_under"] == limits

    def begin(
        self, model: torch.nn.Module, optimizers: Sequence[Any], feed: Feed | None, settings: State
    ) -> None:
        """Restores everything. `settings` are what must not change in the course of a training."""
        self._first_feed = feed
        self._weights, self._optimizers = Weights(model), list(optimizers)
        self._settings = settings | _settings_of(optimizers)
        self._check_settings()
        replicated = False if self._weights.is_flat else None
        self._checkpoints.track(self._weights, "model", replicated)
        for index, optimizer in enumerate(optimizers):
            self._checkpoints.track(optimizer, f"optimizer{index or ''}", replicated)
        self._checkpoints.resume()
        if self.saved:
            self._restore(copy.deepcopy(self.saved["framework"]))
            self._generators, self._resumed = _seeds.rng_state_dict(), self._weights.fingerprint()
            self._groups = _groups_of(optimizers)
        # Lightning has put its own handler in, since any earlier call of should_stop().
        _core.release_sigterm()

    def epoch(self, feed: Feed, number: int, skip: int) -> Iterator[Any]:
        """Begins an epoch, or takes up the one that was left after `skip` batches."""
        saved, place = self.saved, None
        if saved and self._generators:
            if saved["ended_under"] is None:
                place = saved["feed"]
                if _core.on_any_rank("attach", self._resumed != self._weights.fingerprint()):
                    self._checkpoints.resume()  # a hook has changed them a second time
            else:
                feed.load_between_epochs(saved["feed"]["after"])
                place = saved["feed"]["inside"] if skip else None
                self._generators = None  # the hooks have run for an epoch that is new
        self._feed = feed
        batches = feed.begin(number, skip, place)
        self._undo_hooks()
        return batches

    def _undo_hooks(self) -> None:
        """The hooks that begin a training and an epoch have run a second time."""
        generators, self._generators = self._generators, None
        if generators is None or self.saved is None:
            return
        for optimizer, groups in zip(self._optimizers, self._groups, strict=True):
            for group, values in zip(optimizer.param_groups, groups, strict=False):
                group.update(values)
        self._restore(copy.deepcopy(self.saved["framework"]))
        _seeds.load_rng_state_dict(generators)

    def report(self, step: int, total: int | None, **metrics: Any) -> None:
        self._process.report(step, total, **metrics)

    def between_steps(self, step: int, place: Callable[[], State] | None = None) -> None:
        """When all that belongs to a step is done, and nothing of the next. Exits on a stop."""
        if step == self._step:
            return  # gradients are accumulating
        has_stepped, self._step = self._step is not None, step
        stopping = self._process.should_stop()
        if has_stepped:
            self._snapshot(step, place or self._feed.state, None, stopping)
        if stopping:
            self._process.log("info", f"stopping after step {step}")
            raise SystemExit(128 + signal.SIGTERM)

    def end(self, step: int, limits: object) -> None:
        if self._step is not None:
            # Under higher limits, it goes on inside this epoch or with the next.
            place = {"inside": self._feed.state(), "after": self._feed.state_between_epochs()}
            self._snapshot(step, lambda: place, limits, True)
        elif self.has_finished(limits):
            self._process.log(
                "warning",
                f"nothing was trained, because this training had finished at step {step}. To train "
                "afresh, give it another folder for its checkpoints",
            )
        _core.release_sigterm()

    def _snapshot(self, step: int, place: Callable[[], State], limits: object, force: bool) -> None:
        self._now = lambda: {
            "version": _VERSION,
            "settings": self._settings,
            "feed": place(),
            "ended_under": limits,
            "framework": self._describe(),
        }
        force, self.wants_snapshot = force or self.wants_snapshot, False
        try:
            self._checkpoints.snapshot(step, force)
        finally:
            self._now = dict

    def state_dict(self) -> State:
        return self._now()

    def load_state_dict(self, state: State) -> None:
        """`saved` has it already."""
        if isinstance(self._first_feed, OurFeed):
            # Which marks it as tracked, so that it is not given another loader's position.
            self._first_feed.state()

    def _check_settings(self) -> None:
        before = self.saved["settings"] if self.saved else {}
        for name, value in self._settings.items():
            if before.get(name, value) != value:
                raise ConfigError(
                    f"the checkpoints are of a training whose {name} was {before[name]}, and not "
                    f"{value}. Put that back, or give this one another folder for its checkpoints"
                )


def _require_same_ranks(process: ProcessState, rank: int, size: int) -> None:
    if (rank, size) != (process.rank, process.world_size):
        raise ConfigError(
            f"the trainer is rank {rank} of {size}, but its launcher made this process rank "
            f"{process.rank} of {process.world_size}. Start it with `rankwise run`, torchrun or a "
            "TrainingJob, and give Lightning `devices` and `num_nodes` to match; Hugging Face's "
            "Trainer needs use_cpu=True to use several ranks without GPUs"
        )


def _open(place: Place) -> Checkpoints:
    key = place if isinstance(place, Checkpoints) else os.path.abspath(place)
    # The second would resume from the end of the first, and train nothing.
    if key in _places_in_use:
        raise ConfigError(
            "this program has already trained with these checkpoints, which hold one training. "
            "Give each train() or fit() a trainer and a folder of its own"
        )
    _places_in_use.add(key)
    return place if isinstance(place, Checkpoints) else Checkpoints(place)


def _groups_of(optimizers: Sequence[Any]) -> list[list[State]]:
    return [
        [
            {k: v for k, v in group.items() if not torch.is_tensor(v) and k != "params"}
            for group in o.param_groups
        ]
        for o in optimizers
    ]


def _settings_of(optimizers: Sequence[Any]) -> State:
    """A resume would put the old ones back without a word."""
    settings: State = {}
    for index, optimizer in enumerate(optimizers):
        group, owner = optimizer.param_groups[0], f"optimizer {index}'s " if index else ""
        settings[f"{owner}optimizer"] = type(optimizer).__name__
        settings[f"{owner}learning rate"] = float(group.get("initial_lr", group.get("lr")) or 0)
        settings[f"{owner}weight decay"] = float(group.get("weight_decay") or 0)
    return settings
