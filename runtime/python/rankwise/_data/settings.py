"""Carries what the trainer has changed in modules, such as `config.SIZE = 224`, to its workers.

A worker imports modules afresh, so a global that differs there was either changed in the trainer,
or computed on import from something that differs, such as the GPUs. It is taken over only in the
first case, which is certain if the module's source gives it one literal value.
"""

import argparse
import ast
import contextlib
import dataclasses
import enum
import functools
import inspect
import pathlib
import pickle
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

from rankwise._data.modules import globals_of, is_own, own_modules
from rankwise._import_hook import when_imported
from rankwise._state import ProcessState

# Libraries that are configured by assigning to upper-case globals.
_CONFIGURABLE = ("PIL.Image", "PIL.ImageFile", "PIL.PngImagePlugin", "datasets.config")
_SCALARS = (bool, int, float, type(None))
_LEAVES = {*_SCALARS, str, bytes, pathlib.PosixPath}

Settings = dict[tuple[str, ...], bytes | str]
"""For the path to each global or class attribute: its pickle, or else what it is."""

_MISSING = object()
_waiting: dict[str, Settings] = {}
_warned: set[object] = set()


def collect_settings() -> dict[str, Settings]:
    found = {n: dict(_own_settings(globals_of(sys.modules[n]), n)) for n in own_modules()}
    for name in filter(sys.modules.get, _CONFIGURABLE):
        items = globals_of(sys.modules[name]).items()
        found[name] = {
            (k,): pickle.dumps(v) for k, v in items if k.isupper() and type(v) in _SCALARS
        }
    return found


def adopt_settings(settings: dict[str, Settings]) -> None:
    _waiting.update(settings)
    for name in settings:
        when_imported(name, _adopter(name))


def _own_settings(scope: Any, module: str, *path: str) -> Iterator[Any]:
    for name, value in list(scope.items()):
        if not (isinstance(name, str) and name.isidentifier()) or name.startswith("_"):
            continue
        if isinstance(value, type):
            if value.__module__ == module and not path:
                yield from _own_settings(vars(value), module, name)
        elif isinstance(value, types.FunctionType):
            yield (*path, name), f"{value.__module__}.{value.__qualname__}"
        elif not isinstance(value, types.ModuleType):
            yield (*path, name), _pickled(value) or type(value).__name__


def _is_record(value: object) -> bool:
    """Such as configurations are kept in."""
    kind = type(value)
    if not hasattr(value, "__dict__") or callable(value) or isinstance(value, enum.Enum):
        return False
    is_known = kind in (argparse.Namespace, types.SimpleNamespace) or dataclasses.is_dataclass(kind)
    return is_known or isinstance(value, dict) or is_own(kind.__module__)


def _pickled(value: object) -> bytes | None:
    with contextlib.suppress(Exception):  # a record may have its own idea of pickling
        return pickle.dumps(value) if _is_data(value) else None
    return None


def _is_data(value: Any, depth: int = 0) -> bool:
    if _is_record(value):
        is_named = "<" not in type(value).__qualname__ and type(value).__module__ != "__main__"
        entries = dict(value) if isinstance(value, dict) else {}
        return is_named and _is_data([vars(value), entries], depth)
    if type(value) not in (dict, list, tuple, set, frozenset):
        return type(value) in _LEAVES
    items = [*value, *value.values()] if type(value) is dict else value
    return set(map(type, items)) <= _LEAVES or (
        depth < 8 and all(_is_data(item, depth + 1) for item in items)
    )


@functools.cache
def _adopter(name: str) -> Callable[[], None]:
    return functools.partial(_adopt, name)


def _adopt(name: str) -> None:
    module, settings = sys.modules[name], _waiting.pop(name, {})
    mine = dict(_own_settings(globals_of(module), name))
    changed = {path: value for path, value in settings.items() if mine.get(path) != value}
    # With an object missing, a flag that says it was made must not travel either.
    lost = [path for path, value in changed.items() if isinstance(value, str)]
    for path, pickled in changed.items():
        if isinstance(pickled, bytes) and not _take_over(module, path, pickled, lost):
            lost.append(path)
    if lost and (name, *lost) not in _warned:
        _warned.add((name, *lost))
        names = ", ".join(".".join((name, *path)) for path in lost[:5])
        message = (
            f"workers import {name} afresh, and find other values than the trainer's in {names}; "
            'if the dataset needs the trainer\'s, pass multiprocessing_context="fork"'
        )
        ProcessState().log("warning", message)


def _take_over(module: Any, path: tuple[str, ...], pickled: bytes, lost: list[Any]) -> bool:
    try:
        value = pickle.loads(pickled)
    except Exception:  # its class is in a module that is still being imported
        return False
    owner = getattr(module, path[0], module) if len(path) > 1 else module
    present = vars(owner).get(path[-1], _MISSING)
    if _are_equal(present, value):
        return True
    if _is_record(present) and type(present) is type(value):
        vars(present).update(vars(value))
        if isinstance(present, dict):
            dict.update(present, value)
        return True
    if lost and type(value) is bool:
        return False
    is_set_from_outside = present is _MISSING or module.__name__ in _CONFIGURABLE
    if not (is_set_from_outside or _has_literal_value(module, path)):
        return False
    if type(present) is type(value) is dict:  # other modules may have imported it by name
        present.clear()
        present.update(value)
    elif type(present) is type(value) is list:
        present[:] = value
    else:
        setattr(owner, path[-1], value)
    return True


def _are_equal(one: object, other: object) -> bool:
    try:
        return type(one) is type(other) and bool(one == other)
    except ValueError:  # they hold arrays
        return False


def _has_literal_value(module: Any, path: tuple[str, ...]) -> bool:
    try:
        body = ast.parse(inspect.getsource(module)).body
        if len(path) > 1:
            (body,) = (n.body for n in body if isinstance(n, ast.ClassDef) and n.name == path[0])
        (statement,) = (node for node in body if _assigns(node, path[-1]))
        ast.literal_eval(getattr(statement, "value", ""))
    except (OSError, SyntaxError, TypeError, ValueError):
        return False
    return True


def _assigns(statement: ast.stmt, name: str) -> bool:
    return not isinstance(statement, ast.FunctionDef | ast.ClassDef) and any(
        isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Store)
        for node in ast.walk(statement)
    )
