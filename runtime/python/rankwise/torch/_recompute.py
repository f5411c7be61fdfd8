"""Activation checkpointing that knows of named random streams."""

from collections.abc import Callable
from typing import Any

import torch.utils.checkpoint

from rankwise._seeds import StreamPlaces


def checkpoint(
    function: Callable[..., Any], *args: Any, use_reentrant: bool = False, **kwargs: Any
) -> Any:
    """torch.utils.checkpoint.checkpoint, in which `rng_state` draws the same numbers both times."""
    first: list[StreamPlaces] = []

    def run(*inner_args: Any, **inner_kwargs: Any) -> Any:
        if not first:
            first.append(StreamPlaces())
            return function(*inner_args, **inner_kwargs)
        with first[0].replayed():
            return function(*inner_args, **inner_kwargs)

    return torch.utils.checkpoint.checkpoint(run, *args, use_reentrant=use_reentrant, **kwargs)
