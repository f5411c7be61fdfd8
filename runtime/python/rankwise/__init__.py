"""Process state, seeding, data loading and checkpoints for distributed training."""

import importlib
from typing import TYPE_CHECKING

from rankwise import _core
from rankwise._attach import attach
from rankwise._checkpoint import Checkpoint, Checkpoints
from rankwise._core import ConfigError, DataError, Error, PeerError, TimeoutError, Topology
from rankwise._seeds import (
    Seeds,
    add_rng_stream,
    derive_seeds,
    job_seed,
    load_rng_state_dict,
    reseed_after_resize,
    rng_state,
    rng_state_dict,
    seed_per_rank,
    set_seed,
)
from rankwise._sources import ArrayDataset, BlendedDataset, TarDataset, TokenDataset
from rankwise._state import ProcessState

__all__ = [
    "ArrayDataset",
    "BlendedDataset",
    "Checkpoint",
    "Checkpoints",
    "ConfigError",
    "DataError",
    "DataLoader",
    "Error",
    "Parallel",
    "PeerError",
    "ProcessState",
    "Seeds",
    "TarDataset",
    "TimeoutError",
    "TokenDataset",
    "Topology",
    "WorkerInfo",
    "WorkerPool",
    "add_rng_stream",
    "attach",
    "available_backends",
    "derive_seeds",
    "get_worker_info",
    "job_seed",
    "load_rng_state_dict",
    "reseed_after_resize",
    "rng_state",
    "rng_state_dict",
    "seed_per_rank",
    "set_seed",
]
__version__ = _core.version()

if TYPE_CHECKING:
    from rankwise import jax as jax
    from rankwise import torch as torch
    from rankwise._data import DataLoader, WorkerInfo, WorkerPool, get_worker_info
    from rankwise._parallel import Parallel, available_backends
else:

    def __getattr__(name: str) -> object:
        """Imports on first use what needs NumPy, cloudpickle, JAX or torch."""
        if name in ("jax", "torch"):
            return importlib.import_module(f"rankwise.{name}")
        if name in ("Parallel", "available_backends"):
            return getattr(importlib.import_module("rankwise._parallel"), name)
        if name in ("DataLoader", "WorkerInfo", "WorkerPool", "get_worker_info"):
            return getattr(importlib.import_module("rankwise._data"), name)
        raise AttributeError(f"module 'rankwise' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
