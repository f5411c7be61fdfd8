"""Starts `torch.distributed` from the process state."""

import datetime
import os
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed import HashStore, PrefixStore, Store, TCPStore  # type: ignore[attr-defined]

from rankwise import _core
from rankwise._state import ProcessState

_LONGEST_TIMEOUT_SECONDS = 365 * 24 * 3600


def init_process_group(
    backend: str | None = None, timeout: float | datetime.timedelta | None = None, **options: Any
) -> None:
    """Collective: makes PyTorch's default process group, under any launcher or none.

    `backend` and `timeout` (seconds) default to the state's, and `options` go to PyTorch. With
    NCCL, this rank's GPU becomes PyTorch's current device. A group that exists already is kept.
    """
    state = ProcessState()
    if dist.is_initialized():
        _check_existing_group(state, backend)
        return
    _core.note_joining()
    if backend is not None:
        _core.choose_backend(backend)
    device = torch.device(state.device)
    if device.type == "cuda":
        if not (torch.cuda.is_available() and dist.is_nccl_available()):
            raise _core.ConfigError(
                f"the backend is nccl, but PyTorch {torch.__version__} cannot use the GPU; "
                "install a CUDA build, or set RANKWISE_BACKEND=gloo to use the CPU"
            )
        torch.cuda.set_device(device)
        options.setdefault("device_id", device)
    if not isinstance(timeout, datetime.timedelta):
        seconds = state.timeout if timeout is None else timeout
        timeout = datetime.timedelta(seconds=min(seconds, _LONGEST_TIMEOUT_SECONDS))
    dist.init_process_group(
        state.backend,
        rank=state.rank,
        world_size=state.world_size,
        timeout=timeout,
        store=_open_store(state, timeout),
        **options,
    )
    _core.note_joined()


def _check_existing_group(state: ProcessState, backend: str | None) -> None:
    if backend not in (None, "auto") and str(backend) not in dist.get_backend_config():
        raise _core.ConfigError(
            f"torch.distributed already runs on {dist.get_backend()}, and not on {backend}"
        )
    if (dist.get_rank(), dist.get_world_size()) != (state.rank, state.world_size):
        raise _core.ConfigError(
            f"torch.distributed is already rank {dist.get_rank()} of {dist.get_world_size()}, "
            f"but the launcher made this process rank {state.rank} of {state.world_size}"
        )


def _open_store(state: ProcessState, timeout: datetime.timedelta) -> Store:
    if state.world_size == 1:
        return HashStore()
    host, port = _core.master_endpoint()
    host = host or "127.0.0.1"
    hosted_by_torchrun = os.environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True"
    # Ranks that dial before the port is open back off for up to a second, so rank 0 goes first.
    with state.main_process_first():
        if state.is_main_process:
            store = TCPStore(
                host,
                port or 0,
                is_master=not hosted_by_torchrun,
                timeout=timeout,
                wait_for_workers=False,
                multi_tenant=True,
            )
            port = store.port
    # A store can outlive a group, as torchrun's does a restart, and must not serve its addresses.
    port, prefix = state.broadcast((port, os.urandom(8).hex()))
    if not state.is_main_process:
        store = TCPStore(host, port or 0, timeout=timeout)
    return PrefixStore(prefix, store)
