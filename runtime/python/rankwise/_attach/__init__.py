"""`rankwise.attach`: progress, stops, snapshots and resumes for a framework's own training loop."""

import importlib
import os
from typing import Any, TypeVar

from rankwise._checkpoint import Checkpoints
from rankwise._core import ConfigError

T = TypeVar("T")

# By the package that defines the Trainer.
_ADAPTERS = {
    "transformers": "hugging_face",
    "lightning": "lightning",
    "pytorch_lightning": "lightning",
}


def attach(trainer: T, checkpoints: str | os.PathLike[str] | Checkpoints | None = None) -> T:
    """Makes Hugging Face's or Lightning's Trainer report, take snapshots, stop and resume.

    Call it on every rank, before `train()` or `fit()`. `checkpoints` is a folder, a URL or a
    `Checkpoints`; the default is `rankwise` in the trainer's own output folder.
    """
    if not isinstance(checkpoints, str | os.PathLike | Checkpoints | None):
        raise TypeError(
            f"checkpoints must be a folder, a URL or a Checkpoints, got {checkpoints!r}"
        )
    for kind in type(trainer).__mro__:
        package = kind.__module__.partition(".")[0]
        if kind.__name__ == "Trainer" and package in _ADAPTERS:
            break
    else:
        raise TypeError(
            f"attach takes Hugging Face's or Lightning's Trainer, got a {type(trainer).__name__}"
        )
    if "_rankwise" in vars(trainer):
        raise ConfigError("this trainer is attached already")
    adapter: Any = importlib.import_module(f"rankwise._attach.{_ADAPTERS[package]}")
    vars(trainer)["_rankwise"] = adapter.install(trainer, checkpoints, package)
    return trainer
