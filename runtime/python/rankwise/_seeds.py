"""Seeding. The C++ tracker decides every seed; this applies them to `random`, NumPy and torch."""

import operator
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple, SupportsIndex

from rankwise import _core
from rankwise._core import ConfigError, Topology
from rankwise._generators import FRAMEWORK_GENERATORS, GENERATORS, HOST_GENERATORS, State

__all__ = [
    "Seeds",
    "Topology",
    "add_rng_stream",
    "derive_seeds",
    "job_seed",
    "load_rng_state_dict",
    "reseed_after_resize",
    "rng_state",
    "rng_state_dict",
    "seed_per_rank",
    "set_seed",
]

_DEFAULT = ""
# Where each stream stands while another is in use: a state for each of GENERATORS.
_places: dict[str, list[State]] = {}
_active = _DEFAULT
_is_replaying = False
_tracker = _core.Tracker.of_process


class Seeds(NamedTuple):
    """One rank's seeds."""

    init_seed: int
    shard_seed: int
    global_seed: int
    random_seed: int
    local_seed: int


def derive_seeds(seed: SupportsIndex, topology: Topology, rank: int, scheme: str = "hash") -> Seeds:
    """The seeds of `rank` under the scheme "hash", "paddle" or "megatron". Seeds nothing."""
    return Seeds(*_core.derive_seeds(operator.index(seed), topology, rank, scheme))


def job_seed() -> int:
    """RANKWISE_SEED, else 0."""
    return _core.job_seed()


def set_seed(
    seed: SupportsIndex | None = None,
    *,
    scheme: str = "hash",
    topology: Topology | None = None,
    rank: int | None = None,
) -> Seeds:
    """Seeds `random`, NumPy and torch so that replicas agree, and starts the named streams afresh.

    The defaults are the job's seed, and the topology and rank of the process state. A library that
    is imported later is seeded then.
    """
    base = job_seed() if seed is None else operator.index(seed)
    seeds = Seeds(*_tracker().set_seed(base, scheme, topology, rank))
    _start_all_streams()
    return seeds


def seed_per_rank() -> Seeds:
    """Seeds again so that replicas differ. Call it once the model is built."""
    if not _tracker().is_seeded:
        _tracker().seed_by_default()
        _start_all_streams()
    before = _tracker().framework_seed
    seeds = Seeds(*_tracker().seed_per_rank())
    if _tracker().framework_seed != before:
        _start_default_stream()
    return seeds


def add_rng_stream(name: str, seed: SupportsIndex) -> None:
    """Adds a named stream beside the five that `set_seed` makes."""
    _tracker().add(name, operator.index(seed))
    _places[name] = [operator.index(seed)] * len(GENERATORS)


@contextmanager
def rng_state(name: str = "local_seed") -> Iterator[None]:
    """Inside, `random`, NumPy and torch draw from the named stream, which then keeps its place."""
    if not _is_replaying and _is_recomputing():
        raise ConfigError(
            f"under activation checkpointing, rng_state({name!r}) would draw other numbers for the "
            "backward pass than for the forward one; use rankwise.torch.checkpoint instead"
        )
    _tracker().enter(name)
    outer = _active
    try:
        _switch_to(name)
        yield
    finally:
        _switch_to(outer)
        _tracker().leave()


class StreamPlaces:
    """Where every stream of Python's stands now."""

    def __init__(self) -> None:
        self._active, self._places = _active, {**_places, _active: _current_place()}
        self._is_replaying = _is_replaying

    @contextmanager
    def replayed(self) -> Iterator[None]:
        """Inside, they draw what they drew from there. Afterwards they are where they were."""
        present = StreamPlaces()
        self._return(is_replaying=True)
        try:
            yield
        finally:
            present._return(present._is_replaying)

    def _return(self, is_replaying: bool) -> None:
        global _active, _is_replaying
        _active, _is_replaying = self._active, is_replaying
        _places.update(self._places)
        _move_to(_places[_active])


def _is_recomputing() -> bool:
    """In a backward pass, under the code of torch's checkpointing or of another library's."""
    torch: Any = sys.modules.get("torch")
    if torch is None or torch._C._current_graph_task_id() == -1:
        return False
    frame: Any = sys._getframe()
    while frame and "checkpoint" not in frame.f_globals.get("__name__", ""):
        frame = frame.f_back
    return frame is not None


def rng_state_dict() -> dict[str, Any]:
    """The places of the default generators and of every stream on this rank, as plain JSON data."""
    state = _tracker().save()
    _places[_DEFAULT] = _current_place()
    state["python"] = {
        stream: {g.name: g.to_json(s) for g, s in zip(GENERATORS, place, strict=True)}
        for stream, place in _places.items()
    }
    return state


def load_rng_state_dict(state: Mapping[str, Any]) -> None:
    """Restores what `rng_state_dict` returned. A state that cannot be used changes nothing."""
    tracker_before, place_before = _tracker().save(), _current_place()
    _tracker().load(dict(state))
    try:
        places = {
            stream: [state["python"][stream][g.name] for g in GENERATORS]
            for stream in (*state["streams"], _DEFAULT)
        }
        # Trying each finds a damaged one now. The default comes last, and so stays in use.
        for place in places.values():
            _move_to(place)
    except (LookupError, TypeError, ValueError, OverflowError, RuntimeError) as error:
        _tracker().load(tracker_before)
        _move_to(place_before)
        raise ConfigError(f"the state of Python's generators cannot be used: {error!r}") from error
    _places.clear()
    _places.update(places)


def reseed_after_resize(state: Mapping[str, Any], step: int) -> None:
    """Derives this rank's generators afresh from `step` and a state that any rank saved."""
    if _tracker().reseed(dict(state), step):
        _start_all_streams()


def _start_all_streams() -> None:
    _places.clear()
    for name, seed in _tracker().stream_seeds.items():
        _places[name] = [seed] * len(GENERATORS)
    _start_default_stream()


def _start_default_stream() -> None:
    _move_to(
        [_tracker().host_seed] * len(HOST_GENERATORS)
        + [_tracker().framework_seed] * len(FRAMEWORK_GENERATORS)
    )


def _switch_to(name: str) -> None:
    global _active
    _places[_active] = _current_place()
    _active = name
    _move_to(_places[name])


def _current_place() -> list[State]:
    return [generator.get() for generator in GENERATORS]


def _move_to(place: list[State]) -> None:
    for generator, state in zip(GENERATORS, place, strict=True):
        generator.set(state)
