"""Rankwise for JAX. Importing this imports jax; importing `rankwise` does not."""

import atexit
import os
import sys
from typing import Any, NoReturn

import jax

from rankwise import _core
from rankwise._state import ProcessState

__all__ = ["initialize"]


def initialize(**options: Any) -> None:
    """Collective: starts `jax.distributed` from the process state, under any launcher or none.

    Call it before JAX computes anything. `options` go to `jax.distributed.initialize`.
    """
    state = ProcessState()
    if jax.config.values["jax_compilation_cache_dir"] is None:
        home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        jax.config.update("jax_compilation_cache_dir", os.path.join(home, "rankwise", "jax"))
    if state.world_size == 1 or jax.distributed.is_initialized():
        return
    host, port = _core.master_endpoint()
    if not port:
        raise _core.ConfigError("JAX needs a port on which its processes meet; set MASTER_PORT")
    host = f"[{host}]" if host and ":" in host else host or "127.0.0.1"
    if state.local_world_size > 1 and "JAX_LOCAL_DEVICE_IDS" not in os.environ:
        options.setdefault("local_device_ids", [state.local_rank])
    options.setdefault("initialization_timeout", int(min(state.timeout, 2**30)))
    state.wait_for_everyone()  # which names a process that does not come
    jax.distributed.initialize(
        f"{host}:{port}",
        state.world_size,
        state.rank,
        cluster_detection_method="deactivate",
        **options,
    )
    _core.note_joined()
    _fail_without_waiting()


def _fail_without_waiting() -> None:
    """At exit, JAX waits minutes for the others, which wait for this one in a collective."""
    leave, code = sys.exit, 0

    def noting_exit(status: Any = None) -> NoReturn:
        nonlocal code
        code = status if isinstance(status, int) else int(status is not None)
        leave(status)

    def before_jax() -> None:
        if (code or hasattr(sys, "last_value")) and not _core.stop_is_requested():
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(code or 1)

    sys.exit = noting_exit
    atexit.register(before_jax)
