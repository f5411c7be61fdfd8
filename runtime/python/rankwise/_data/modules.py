"""Tells the program's own modules from libraries."""

import functools
import os
import site
import sys
import types
from collections.abc import Iterable
from typing import Any

_LIBRARY_FOLDERS = tuple(
    os.path.join(folder, "")
    for folder in (
        os.path.dirname(os.__file__),
        os.path.dirname(os.path.dirname(__file__)),
        site.getusersitepackages(),
        *site.getsitepackages(),
    )
)
_is_own: dict[str, bool] = {}


def globals_of(module: object) -> dict[str, Any]:
    """Without waking a module that loads lazily."""
    return (
        object.__getattribute__(module, "__dict__") if isinstance(module, types.ModuleType) else {}
    )


def is_own(name: str) -> bool:
    if name not in _is_own:
        file = globals_of(sys.modules.get(name)).get("__file__")
        is_source = isinstance(file, str) and file.endswith(".py") and os.path.isabs(file)
        _is_own[name] = is_source and not (
            str(file).startswith(_LIBRARY_FOLDERS) or "-packages/" in str(file)
        )
    return _is_own[name]


def own_modules() -> list[str]:
    """Without the script, whose code and globals travel with the dataset."""
    names = _own_among(tuple(sys.modules))
    return [name for name in names if sys.modules[name] is not sys.modules["__main__"]]


@functools.lru_cache(maxsize=1)
def _own_among(names: tuple[str, ...]) -> list[str]:
    return sorted(filter(is_own, names))


def libraries_behind(names: Iterable[str]) -> list[str]:
    """Those among the modules, and those that the program's own among them have imported.

    Only libraries go into the template. The program's own modules may open files as they are
    imported, which workers must not share, and may be edited before a restart.
    """
    seen, waiting = set(), list(names)
    while waiting:
        name = waiting.pop()
        if name in seen or name == "__main__" or name not in sys.modules:
            continue
        seen.add(name)
        if is_own(name):
            waiting += filter(None, map(home_of, list(globals_of(sys.modules[name]).values())))
    return sorted(name for name in seen if not is_own(name) and not _is_own_package(name))


def _is_own_package(name: str) -> bool:
    """A folder with no __init__.py."""
    names = globals_of(sys.modules[name])
    return "__path__" in names and not names.get("__file__")


def home_of(value: object) -> str | None:
    if isinstance(value, types.ModuleType):
        return globals_of(value).get("__name__")
    return (value if isinstance(value, type | types.FunctionType) else type(value)).__module__
