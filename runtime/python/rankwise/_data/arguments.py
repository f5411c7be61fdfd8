"""Checks of what users pass to a loader."""

import numbers
import sys
from typing import Any

from rankwise._core import ConfigError


def whole_number(name: str, value: object, low: int, high: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise ConfigError(f"{name} must be a whole number, got {value!r}")
    if not low <= int(value) <= high:
        raise ConfigError(f"{name} must be from {low} to {high}, got {value}")
    return int(value)


def timeout_seconds(value: object) -> float | None:
    """None for no limit, which is what 0 means to torch."""
    if value is not None and not (isinstance(value, numbers.Real) and float(value) >= 0):
        raise ConfigError(f"timeout must be a number of seconds, or 0 for none, got {value!r}")
    return float(value) if value else None


def exclude(given: str, **others: object) -> None:
    if names := [name for name, is_set in others.items() if is_set]:
        raise ConfigError(f"{' and '.join(names)} cannot be used with {given}")


def wants_fork(context: Any) -> bool:
    """Any other of torch's start methods gives what a template does."""
    method = context.get_start_method() if hasattr(context, "get_start_method") else context
    if method not in (None, "fork", "spawn", "forkserver"):
        raise ConfigError(
            f'multiprocessing_context must be "fork", "spawn" or "forkserver", got {context!r}'
        )
    return bool(method == "fork")


def optional_number(name: str, value: object, low: int, high: int) -> int | None:
    return None if value is None else whole_number(name, value, low, high)


def is_iterable_dataset(dataset: Any) -> bool:
    # torch's IterableDataset inherits a __getitem__ that only raises.
    torch_data = sys.modules.get("torch.utils.data")
    if torch_data and isinstance(dataset, torch_data.IterableDataset):
        return True
    if not hasattr(dataset, "__getitem__") and not hasattr(dataset, "__iter__"):
        raise ConfigError(
            f"a dataset needs __len__ and __getitem__, or __iter__, got {type(dataset).__name__}"
        )
    return not hasattr(dataset, "__getitem__")
