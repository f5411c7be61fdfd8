"""Runs a function on every rank: in this process, or in ranks that it spawns."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec

from rankwise import _core
from rankwise._core import available_backends
from rankwise._state import ProcessState
from rankwise._torch_group import end_torch_group, start_torch_group

if TYPE_CHECKING:
    from datetime import timedelta

__all__ = ["Parallel", "available_backends"]

P = ParamSpec("P")


class Parallel:
    """Runs `function(local_rank, *args, **kwargs)` on every rank.

    With no backend, it runs in this process. With a backend alone, this process joins the job that
    a launcher started. With `nproc_per_node` too, `run` spawns that many ranks; several nodes need
    `node_rank`, and `master_addr` or `init_method`. `env` adds variables for the ranks, and
    `timeout` (seconds) bounds a whole `run`.

    Given a backend with torch imported, it starts `torch.distributed` and ends it afterwards.
    """

    def __init__(
        self,
        backend: str | None = None,
        nproc_per_node: int | None = None,
        nnodes: int | None = None,
        node_rank: int | None = None,
        master_addr: str | None = None,
        master_port: int | None = None,
        init_method: str | None = None,
        *,
        env: Mapping[str, str] | None = None,
        max_restarts: int | None = None,
        timeout: float | timedelta | None = None,
    ) -> None:
        self._options = _core.ParallelOptions.checked(
            {
                "backend": backend,
                "nproc_per_node": nproc_per_node,
                "nnodes": nnodes,
                "node_rank": node_rank,
                "master_addr": master_addr,
                "master_port": master_port,
                "init_method": init_method,
                "env": dict(env or {}),
                "max_restarts": max_restarts,
                "timeout": getattr(timeout, "total_seconds", lambda: timeout)(),
            }
        )
        self._has_backend = backend is not None
        self._spawns = nproc_per_node is not None
        self._joined = False
        self._owns_group = False
        self._depth = 0

    def __enter__(self) -> Parallel:
        if not self._spawns:
            if not self._joined:
                self._options.join_ranks()
                self._joined = True
            if self._has_backend and start_torch_group():
                self._owns_group = True
        self._depth += 1
        return self

    def __exit__(self, error_type: type[BaseException] | None, *details: object) -> None:
        self._depth -= 1
        # After an error, ending the group could wait for ranks that wait for this one.
        if self._depth == 0 and self._owns_group and error_type is None:
            self._owns_group = False
            end_torch_group()

    def run(
        self, function: Callable[Concatenate[int, P], Any], /, *args: P.args, **kwargs: P.kwargs
    ) -> None:
        """Returns when every rank that it started has.

        In this process, what the function raises passes through. With spawned ranks it raises
        PeerError with the first failing rank and its traceback, or TimeoutError.
        """
        if not callable(function):
            raise TypeError(f"Parallel.run needs a function, not {function!r}")
        if self._spawns:
            from rankwise._spawn import spawn_ranks  # cloudpickle is slow to import

            spawn_ranks(self._options, function, args, kwargs)
        else:
            with self:
                function(ProcessState().local_rank, *args, **kwargs)
