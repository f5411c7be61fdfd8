"""Turns a state into tagged JSON and a list of tensors. docs/checkpoint-format.md has the tags."""

import collections
import enum
import math
import pathlib
import sys
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from rankwise._checkpoint.leaves import PLAIN, Source, Unsavable
from rankwise._core import ConfigError
from rankwise._state import printable

MAX_DEPTH = 64
COLLECTIONS = {kind.__name__: kind for kind in (tuple, set, frozenset)}
FACTORIES = {kind.__name__: kind for kind in (bool, int, float, str, list, dict, set, tuple)}

Keys = tuple[object, ...]


class FlatState(NamedTuple):
    text: str
    sources: list[Source]
    # The arrays and tensors as they were given, by name.
    leaves: dict[str, Any]


def flatten(stateful: Any, name: str) -> FlatState:
    """Raises a ConfigError that gives the place of anything that would not come back as it is."""
    import json

    flattener = _Flattener(stateful, name)
    tree = flattener.node(stateful.state_dict(), ())
    return FlatState(json.dumps(tree, separators=(",", ":")), flattener.sources, flattener.leaves)


def class_named(module: str, name: str) -> Any:
    """Imports nothing, so that a checkpoint cannot make code run."""
    found: Any = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    return found


class _Flattener:
    def __init__(self, stateful: Any, name: str) -> None:
        self._stateful, self._name = stateful, name
        self._torch: Any = None
        self.sources: list[Source] = []
        self.leaves: dict[str, Any] = {}

    def node(self, value: Any, keys: Keys) -> Any:
        kind = type(value)
        if kind in PLAIN or (kind is float and math.isfinite(value)):
            return value
        try:
            if len(keys) > MAX_DEPTH:
                raise Unsavable(f"nested deeper than {MAX_DEPTH}, or inside itself")
            if kind is list:
                return self._items(value, keys)
            if kind is dict and all(type(key) is str and key[:1] != "$" for key in value):
                return {key: self.node(item, (*keys, key)) for key, item in value.items()}
            tag, content = (
                self._container(value, keys) or self._scalar(value) or self._leaf(value, keys)
            )
        except Unsavable as error:
            place = "".join(f"[{key!r:.60}]" for key in keys[:12])
            message = f'the state of "{self._name}" cannot be saved: state_dict(){place} is {error}'
            raise ConfigError(printable(message)) from None
        return {f"${tag}": content}

    def _items(self, items: Iterable[Any], keys: Keys) -> list[Any]:
        if set(map(type, items)) <= PLAIN:
            return items if type(items) is list else list(items)
        return [self.node(item, (*keys, index)) for index, item in enumerate(items)]

    def _pairs(self, mapping: Mapping[Any, Any], keys: Keys) -> list[Any]:
        return [
            [self.node(key, (*keys, key)), self.node(item, (*keys, key))]
            for key, item in mapping.items()
        ]

    def _container(self, value: Any, keys: Keys) -> tuple[str, Any] | None:
        kind = type(value)
        if kind in COLLECTIONS.values():
            return kind.__name__, self._items(value, keys)
        if kind in (dict, collections.Counter):
            return kind.__name__, self._pairs(value, keys)
        if kind is collections.OrderedDict:
            # A module's state has the versions of its layers in an attribute.
            return "OrderedDict", [self._pairs(value, keys), self._pairs(vars(value), keys)]
        if kind is collections.defaultdict:
            factory = value.default_factory
            if factory is not None and factory not in FACTORIES.values():
                raise Unsavable("a defaultdict with a factory of its own; give dict(...) of it")
            return "defaultdict", [self._pairs(value, keys), factory and factory.__name__]
        if kind is collections.deque:
            return "deque", [self._items(value, keys), value.maxlen]
        if isinstance(value, enum.Enum):
            return "enum", [*_name_of(kind), self.node(value.value, keys)]
        if isinstance(value, tuple) and hasattr(kind, "_fields"):
            return "namedtuple", [*_name_of(kind), self._items(value, keys)]
        return None

    def _scalar(self, value: Any) -> tuple[str, Any] | None:
        kind = type(value)
        if kind in (float, complex):
            return kind.__name__, repr(value)
        if kind in (bytes, bytearray):
            return kind.__name__, value.hex()
        if kind is range:
            return "range", [value.start, value.stop, value.step]
        if kind is pathlib.PosixPath:
            return "path", str(value)
        return None

    def _leaf(self, value: Any, keys: Keys) -> tuple[str, Any]:
        def add(source_of: Any, leaf: Any, *more_keys: str) -> str:
            name = self._new_name((*keys, *more_keys))
            self.leaves[name] = leaf
            self.sources.append(source_of(name, leaf))
            return name

        libraries = {kind.__module__.partition(".")[0] for kind in type(value).__mro__}
        if "numpy" in libraries:
            from rankwise._checkpoint import arrays

            return arrays.describe(value, add)
        if libraries & {"jax", "jaxlib"}:
            from rankwise._checkpoint import pytrees

            return pytrees.describe(value, add)
        if "torch" in libraries:
            from rankwise._checkpoint import tensors

            self._torch = self._torch or tensors.Describer(self._stateful)
            described: tuple[str, Any] = self._torch.describe(value, add)
            return described
        raise Unsavable(f"a {type(value).__qualname__}; give numbers, text, containers or tensors")

    def _new_name(self, keys: Keys) -> str:
        name = printable(".".join(map(str, keys))) or "value"
        while name in self.leaves or name == "__metadata__":
            name += "'"
        return name


def _name_of(kind: type) -> tuple[str, str]:
    if class_named(kind.__module__, kind.__qualname__) is not kind:
        raise Unsavable(f"a {kind.__qualname__}, which is not defined at the top of a module")
    return kind.__module__, kind.__qualname__
