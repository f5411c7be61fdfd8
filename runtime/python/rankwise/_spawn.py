"""How a Python function reaches the ranks that `Parallel` spawns, and what they do with it."""

from __future__ import annotations

import contextlib
import importlib
import io
import os
import pickle
import subprocess
import sys
import traceback
import types
from collections.abc import Callable
from typing import Any, NoReturn

import cloudpickle

from rankwise import _core
from rankwise._state import ProcessState, printable
from rankwise._torch_group import end_torch_group, start_torch_group

# Children get the caller's module path before they import anything, and never run its script. The
# launcher imports as little as it can, because it must have no threads.
_BOOTSTRAP = f"""\
import sys
sys.path[:] = sys.argv[1:]
import os, rankwise._core
if os.environ.pop("{_core.PARALLEL_ROLE_VARIABLE}") == "{_core.PARALLEL_LAUNCHER_ROLE}":
    os._exit(rankwise._core.serve_as_launcher([os.fsencode(word) for word in sys.orig_argv]))
__import__("rankwise._spawn")._spawn.serve_as_rank()"""


class _TaskPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Notes the script's classes and functions that the task uses."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.from_script: dict[str, object] = {}

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, type | types.FunctionType):
            name = value.__qualname__
            if getattr(sys.modules["__main__"], name, None) is value:
                self.from_script[name] = value
        return super().reducer_override(value)


def spawn_ranks(
    options: _core.ParallelOptions,
    function: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> None:
    task = io.BytesIO()
    pickler = _TaskPickler(task)
    pickler.dump((sys.argv, "torch" in sys.modules))
    try:
        pickler.dump((function, args, kwargs))
    except (pickle.PicklingError, TypeError) as error:
        raise _core.ConfigError(
            f"the function or an argument cannot be sent to the ranks: {error}"
        ) from error
    pickler.dump(dict(pickler.from_script))
    flags = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
    # Ranks are killed when one fails, and must not take their last output with them.
    command = [sys.executable, *flags, "-u", "-c", _BOOTSTRAP, *sys.path]
    _flush_output()
    options.spawn_ranks([os.fsencode(word) for word in command], task.getvalue())


def serve_as_rank() -> None:
    rank = _core.SpawnedRank()
    try:
        function, args, kwargs = _load(rank.start())
        owns_group = start_torch_group()
        function(ProcessState().local_rank, *args, **kwargs)
        if owns_group:
            end_torch_group()
    except SystemExit as request:
        if request.code in (None, 0):
            raise
        _fail(rank, request.code if isinstance(request.code, int) else 1)
    except BaseException:
        _fail(rank, 1)


def _load(task: bytes) -> Any:
    unpickler = pickle.Unpickler(io.BytesIO(task))
    sys.argv, caller_has_torch = unpickler.load()
    if caller_has_torch:
        importlib.import_module("torch")
    call = unpickler.load()
    # Plain pickle, as in torch.save and ProcessState.broadcast, looks for them there.
    vars(sys.modules["__main__"]).update(unpickler.load())
    return call


def _fail(rank: _core.SpawnedRank, exit_code: int) -> NoReturn:
    try:
        text = printable(traceback.format_exc())
        rank.post_error(text)
        sys.stderr.write(text)
        _flush_output()
    finally:
        # An orderly shutdown is slow: ranks that fail for want of this one could end first.
        os._exit(exit_code % 256 or 1)


def _flush_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(AttributeError, OSError, ValueError):
            stream.flush()
