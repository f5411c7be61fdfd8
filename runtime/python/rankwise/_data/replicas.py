"""This process among the replicas, where torch.distributed has a say.

A script that uses only torch's collectives never reaches the check of shared_reads.h, so the same
notes go into torch's store, which needs no other rank to take part.
"""

import atexit
import contextlib
import sys
import time
from typing import Any

from rankwise import _core
from rankwise._core import ConfigError
from rankwise._state import ProcessState

# How far a replica may lag before it is taken not to be reading at all.
PATIENCE_SECONDS = 30.0

_noted: set[str] = set()
_read_alone: dict[str, tuple[float, str]] = {}


def torch_group() -> tuple[int, int] | None:
    """The rank and the size of the default process group."""
    distributed: Any = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return None


def this_replica() -> tuple[int, int]:
    """Its number, and how many there are."""
    group, state = torch_group(), ProcessState()
    if group is None or group[1] in (1, state.world_size):
        return _core.loader_shard()
    if state.world_size == 1:
        return group  # ranks that torch.multiprocessing started
    raise ConfigError(
        f"torch.distributed has {group[1]} ranks, but the launcher's variables say "
        f"{state.world_size}, so a loader cannot tell its share of the data"
    )


def note_shared_read(samples: int, seed: int | None, selection: int) -> None:
    """For a loader that shards, once it is past its first batch. `seed` is that of a shuffle."""
    if torch_group() is None or (replica := this_replica())[1] == 1:
        return
    key = f"rankwise/loaders/{ProcessState().attempt}/{samples}/{seed is None}"
    other = (replica[0] + 1) % replica[1]
    if key in _noted:
        # A second pass, while another replica has not begun its first.
        while f"{key}/{other}" in _read_alone:
            require_no_lone_reads()
            time.sleep(0.01)
        return
    _noted.add(key)
    _store().add(f"{key}/{replica[0]}", 1)
    if selection and _first_to_say(f"{key}/selection", selection) != selection:
        raise ConfigError(
            f"ranks have different datasets of {samples} samples, of which each reads only a "
            "slice; give every rank the same, or give shard=False to a loader over its own part"
        )
    if seed is not None and (first_seed := _first_to_say(f"{key}/seed", seed)) != seed:
        raise ConfigError(
            f"ranks shuffle a dataset of {samples} samples differently, so their slices overlap: "
            f"this one has the seed {seed}, and another {first_seed}. Give every rank's set_seed, "
            "or its loader, the same seed"
        )
    _read_alone[f"{key}/{other}"] = (
        time.monotonic(),
        f"replica {replica[0]} has read its slice of a dataset of {samples} samples, but replica "
        f"{other} has not read its own; give shard=False to a loader that only some ranks use, or "
        "whose dataset is a rank's own part",
    )


def require_no_lone_reads() -> None:
    if torch_group() is None:
        _read_alone.clear()
    elif complaints := _complaints(PATIENCE_SECONDS):
        raise ConfigError(complaints[0])


def _first_to_say(key: str, number: int) -> int:
    return int(_store().compare_set(key, "", str(number)))


def _complaints(age: float) -> list[str]:
    for key in [key for key in _read_alone if _store().check([key])]:
        del _read_alone[key]
    return [text for since, text in _read_alone.values() if time.monotonic() - since >= age]


@atexit.register
def _warn_at_exit() -> None:
    with contextlib.suppress(RuntimeError, ValueError):  # the store may have ended first
        for complaint in _complaints(0):
            ProcessState().log("warning", complaint, main_process_only=False)


def _store() -> Any:
    return sys.modules["torch.distributed.distributed_c10d"]._get_default_store()
