"""How a dataset learns which worker it is in."""

import sys
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class WorkerInfo:
    id: int
    num_workers: int
    seed: int
    """`id` plus a number that depends on the loader's seed, the replica and the epoch."""
    dataset: Any
    """This worker's copy."""


_current: WorkerInfo | None = None


def get_worker_info() -> WorkerInfo | None:
    """The worker that is calling, or None in the trainer."""
    return _current


def set_worker_info(info: WorkerInfo | None) -> None:
    """Also for torch's own get_worker_info, which existing datasets call."""
    global _current
    _current = info
    if module := sys.modules.get("torch.utils.data._utils.worker"):
        vars(module)["_worker_info"] = info and module.WorkerInfo(**vars(info))
