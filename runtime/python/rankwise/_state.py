"""This process's place in its job, and what ranks do together."""

import contextlib
import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any, ParamSpec, SupportsFloat, SupportsIndex, TypeVar, overload

from rankwise import _core
from rankwise._gradient_wait import watch_optimizers
from rankwise._split import Split

__all__ = ["ProcessState"]

T = TypeVar("T")
P = ParamSpec("P")


class ProcessState(_core.ProcessState):
    """A handle to the one state of this process, read from its launcher's variables.

    Constructing it connects to nothing and does not start CUDA. Every rank must make the
    collective calls in the same order.
    """

    __slots__ = ()

    def __new__(cls) -> "ProcessState":
        if cls not in _instances:
            instance = super().__new__(cls)
            _core.ProcessState.__init__(instance)
            _instances.setdefault(cls, instance)
        return _instances[cls]

    def __init__(self) -> None:
        """Python calls this on every construction, but the native part may be made only once."""

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()

    def __repr__(self) -> str:
        return (
            f"ProcessState(rank={self.rank}, world_size={self.world_size}, "
            f"local_rank={self.local_rank}, node_rank={self.node_rank}, attempt={self.attempt})"
        )

    @property
    def device(self) -> str:
        """The string "cpu", or this local rank's GPU, such as "cuda:1", which becomes current."""
        return self._device()

    def broadcast(self, value: T, root: int = 0) -> T:
        """Collective: the picklable `value` of rank `root`."""
        import pickle  # late, so that a script that only reads its rank starts quickly

        data = self.broadcast_bytes(pickle.dumps(value) if self.rank == root else b"", root)
        return value if self.rank == root else pickle.loads(data)

    def all_gather(self, value: T) -> list[T]:
        """Collective: every rank's picklable `value`, in rank order."""
        import pickle

        return [pickle.loads(data) for data in self.all_gather_bytes(pickle.dumps(value))]

    def main_process_first(self) -> "contextlib._GeneratorContextManager[None]":
        """Collective: rank 0 runs the block before the others, who get its error if it fails."""
        return _going_first(local=False)

    def local_main_process_first(self) -> "contextlib._GeneratorContextManager[None]":
        """Collective: each node's local rank 0 runs the block before all other ranks."""
        return _going_first(local=True)

    def split_between_processes(self, items: T, apply_padding: bool = False) -> Split[T]:
        """This rank's consecutive piece of `items`. Padding repeats the last item of all."""
        return Split(items, lambda count: self._share_of(count, apply_padding))

    def on_main_process(self, function: Callable[P, T]) -> Callable[P, T | None]:
        """Decorates a function so that it does nothing on other ranks."""
        return _only_if(lambda: self.is_main_process, function)

    def on_local_main_process(self, function: Callable[P, T]) -> Callable[P, T | None]:
        return _only_if(lambda: self.is_local_main_process, function)

    def on_last_process(self, function: Callable[P, T]) -> Callable[P, T | None]:
        return _only_if(lambda: self.is_last_process, function)

    @overload
    def on_process(self, function: Callable[P, T], process_index: int) -> Callable[P, T | None]: ...
    @overload
    def on_process(
        self, *, process_index: int
    ) -> Callable[[Callable[P, T]], Callable[P, T | None]]: ...
    def on_process(self, function: Any = None, process_index: int | None = None) -> Any:
        """As `@state.on_process(process_index=2)` or `state.on_process(function, 2)`."""
        return _on_index(self.is_process, "process_index", function, process_index)

    @overload
    def on_local_process(
        self, function: Callable[P, T], local_process_index: int
    ) -> Callable[P, T | None]: ...
    @overload
    def on_local_process(
        self, *, local_process_index: int
    ) -> Callable[[Callable[P, T]], Callable[P, T | None]]: ...
    def on_local_process(self, function: Any = None, local_process_index: int | None = None) -> Any:
        return _on_index(
            self.is_local_process, "local_process_index", function, local_process_index
        )

    def print(self, *values: object, **options: Any) -> None:
        """The built-in `print`, on rank 0 only."""
        if self.is_main_process:
            print(*values, **{"flush": True, **options})

    def log(self, level: str, message: object, main_process_only: bool = True) -> None:
        """Logs at "debug", "info", "warning" or "error". Each line names its rank."""
        levels = _core.LogLevel.__members__
        if level not in levels:
            raise _core.ConfigError(f"the level must be one of {', '.join(levels)}, got {level!r}")
        self._log(levels[level], printable(str(message)), main_process_only)

    def report(
        self,
        step: SupportsIndex,
        total_steps: SupportsIndex | None = None,
        **metrics: SupportsFloat,
    ) -> None:
        """Tells the launcher of progress, which is also this rank's heartbeat. Never blocks."""
        total = None if total_steps is None else operator.index(total_steps)
        numbers = {name: _number(name, value) for name, value in metrics.items()}
        self._report(operator.index(step), total, numbers)
        if self.world_size > 1:
            watch_optimizers()


_instances: dict[type, ProcessState] = {}


def describe_error(error: BaseException) -> str:
    """What other ranks are told of an exception."""
    return printable(f"{type(error).__name__}: {error}")


def printable(text: str) -> str:
    """Escapes what C++ cannot take as UTF-8, such as the odd bytes of a file's name."""
    return text.encode(errors="backslashreplace").decode()


def _number(name: str, value: Any) -> float:
    try:
        # `item` takes a tensor's value without the warning that `float` gives for a loss.
        return float(value.item() if hasattr(value, "item") else value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise _core.ConfigError(f"the metric {name} must be one number: {error}") from None


@contextlib.contextmanager
def _going_first(local: bool) -> Iterator[None]:
    turn = _core.GoingFirst(local)
    try:
        yield
    except BaseException as error:
        turn.fail(describe_error(error))
        raise
    turn.finish()


def _only_if(chosen: Callable[[], bool], function: Callable[P, T]) -> Callable[P, T | None]:
    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T | None:
        return function(*args, **kwargs) if chosen() else None

    return wrapper


def _on_index(is_at: Callable[[int], bool], name: str, function: Any, index: int | None) -> Any:
    if index is None:
        raise TypeError(f"say which rank runs the function, as in {name}=1")
    decorate = functools.partial(_only_if, lambda: is_at(index))
    return decorate if function is None else decorate(function)
