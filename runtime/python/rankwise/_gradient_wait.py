"""Times how long a torch rank waits for the others' gradients, which tells the slowest rank.

That is the time from its last gradient to its optimizer's step. On a GPU the host runs ahead, so
events on the stream measure it, and are read once they have passed.
"""

import collections
import functools
import os
import sys
import time
import weakref
from typing import Any

from rankwise import _core

_MAX_PENDING = 8


class _Stopwatch:
    def __init__(self, torch: Any) -> None:
        self._torch = torch
        self._watched: weakref.WeakSet[Any] = weakref.WeakSet()
        self._began: Any = None
        self._pending: collections.deque[tuple[Any, Any]] = collections.deque(maxlen=_MAX_PENDING)

    def before_step(self, optimizer: Any, *_: object) -> None:
        if self._torch.compiler.is_compiling():
            return
        if optimizer not in self._watched:
            self._watch(optimizer)
        began, self._began = self._began, None
        if isinstance(began, float):
            _core.note_peer_wait(time.monotonic() - began)
        elif began is not None and (ended := self._event(began.device)) is not None:
            self._pending.append((began, ended))
            while self._pending and all(event.query() for event in self._pending[0]):
                first, last = self._pending.popleft()
                _core.note_peer_wait(max(first.elapsed_time(last), 0) / 1000)

    def _watch(self, optimizer: Any) -> None:
        """The first layer's gradient comes last."""
        self._watched.add(optimizer)
        for group in optimizer.param_groups:
            trained = (p for p in group["params"] if p.requires_grad and p.is_leaf)
            if (first := next(trained, None)) is not None:
                first.register_post_accumulate_grad_hook(self._after_gradient)

    def _after_gradient(self, parameter: Any) -> None:
        if not self._torch.compiler.is_compiling():
            self._began = self._event(parameter.device) if parameter.is_cuda else time.monotonic()

    def _event(self, device: Any) -> Any:
        cuda = self._torch.cuda
        if cuda.is_current_stream_capturing():
            return None
        event = cuda.Event(enable_timing=True)
        event.record(cuda.current_stream(device))
        return event


@functools.cache
def watch_optimizers() -> None:
    optimizers = sys.modules.get("torch.optim.optimizer")
    is_recent = optimizers and hasattr(getattr(sys.modules["torch"], "compiler", 0), "is_compiling")
    if optimizers and is_recent and "RANKWISE_AGENT_SOCKETS" in os.environ:
        optimizers.register_optimizer_step_pre_hook(_Stopwatch(sys.modules["torch"]).before_step)
