"""Which tensors a snapshot may copy off the GPU during the next forward and backward pass."""

import sys
from collections.abc import Callable, Iterable
from typing import Any


class Overlap:
    """Those that only a tracked optimizer changes: its step is made to wait for the copy."""

    def __init__(self, await_copies: Callable[[], None]) -> None:
        self._await_copies = await_copies
        self._hooked: set[int] = set()

    def steady_addresses(self, tracked: Iterable[Any]) -> list[int]:
        torch: Any = sys.modules.get("torch")
        if torch is None or not torch.cuda.is_initialized():
            return []
        from rankwise._checkpoint.tensors import local_part

        addresses = []
        for optimizer in filter(_runs_hooks, tracked):
            self._hook(optimizer)
            parameters = [p for group in optimizer.param_groups for p in group["params"]]
            states = [
                value
                for state in optimizer.state.values()
                if isinstance(state, dict)
                for value in state.values()
            ]
            addresses += [
                local_part(tensor).data_ptr()
                for tensor in parameters + states
                if torch.is_tensor(tensor) and tensor.is_cuda and not tensor.is_sparse
            ]
        return addresses

    def _hook(self, optimizer: Any) -> None:
        if id(optimizer) not in self._hooked:
            self._hooked.add(id(optimizer))
            await_copies = self._await_copies
            optimizer.register_step_pre_hook(lambda *_: await_copies())


def _runs_hooks(stateful: Any) -> bool:
    """A step that is replayed from a CUDA graph runs none, and other libraries' optimizers may
    change the parameters outside their step."""
    is_torchs_own = type(stateful).__module__.startswith("torch.optim.")
    groups = getattr(stateful, "param_groups", None)
    return is_torchs_own and groups is not None and not any(g.get("capturable") for g in groups)
