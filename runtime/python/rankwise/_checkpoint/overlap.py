"""Which tensors a snapshot may copy off the GPU during the next forward and backward pass."""

import collections
import sys
from collections.abc import Callable, Iterable
from typing import Any


class Overlap:
    """Those in an optimizer's state, since whatever reaches for them can be made to wait.

    Parameters have no such door: a forward pass or a callback may change them at any time.
    """

    def __init__(self, await_copies: Callable[[], None]) -> None:
        self._await_copies = await_copies
        self._hooked: set[int] = set()
        self._optimizers: list[Any] = []

    def steady_addresses(self, tracked: Iterable[Any]) -> list[int]:
        torch: Any = sys.modules.get("torch")
        if torch is None or not torch.cuda.is_initialized():
            return []
        from rankwise._checkpoint.tensors import local_part

        self._optimizers = list(filter(_steps_in_python, tracked))
        return [
            local_part(tensor).data_ptr()
            for optimizer in self._optimizers
            for state in optimizer.state.values()
            if isinstance(state, dict)
            for tensor in state.values()
            if torch.is_tensor(tensor) and tensor.is_cuda and not tensor.is_sparse
        ]

    def guard(self) -> None:
        for optimizer in self._optimizers:
            optimizer.state = _GuardedState(optimizer, self._await_copies)
            if id(optimizer) not in self._hooked:
                self._hooked.add(id(optimizer))
                # So that a compiled step is traced with the plain state.
                optimizer.register_step_pre_hook(_lift_guard)


class _GuardedState(collections.UserDict[Any, Any]):
    """Stands in for `optimizer.state` until its first use, which waits for the copies."""

    def __init__(self, optimizer: Any, await_copies: Callable[[], None]) -> None:
        self._optimizer, self._state, self._await_copies = optimizer, optimizer.state, await_copies

    def lift(self) -> Any:
        self._await_copies()
        if self._optimizer.state is self:
            self._optimizer.state = self._state
        return self._state

    data = property(lift)

    def __missing__(self, parameter: Any) -> Any:
        return self.lift()[parameter]

    def __reduce__(self) -> Any:
        return self.lift().__reduce__()

    def copy(self) -> Any:
        return self.lift().copy()

    __copy__ = copy


def _lift_guard(optimizer: Any, *_: object) -> None:
    if isinstance(optimizer.state, _GuardedState):
        optimizer.state.lift()


def _steps_in_python(stateful: Any) -> bool:
    """A step that is replayed from a CUDA graph passes no guard, and only `capturable=False` rules
    that out. Other libraries' optimizers may keep their state elsewhere too."""
    is_torchs_own = type(stateful).__module__.startswith("torch.optim.")
    groups = getattr(stateful, "param_groups", ())
    return is_torchs_own and bool(groups) and all(g.get("capturable") is False for g in groups)
