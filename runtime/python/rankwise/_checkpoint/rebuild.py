"""The reverse of flatten: makes a state of tagged JSON, and has C++ fill its tensors."""

import collections
import enum
import pathlib
from collections.abc import Callable, Mapping
from typing import Any, Protocol

from rankwise._checkpoint.flatten import COLLECTIONS, FACTORIES, class_named, flatten
from rankwise._checkpoint.leaves import PLAIN, Target
from rankwise._core import ConfigError

# How much may wait in host memory for its copy to a GPU, or into another layout.
STAGING_BYTES = 16 << 20

SCALARS: dict[str, Callable[[Any], Any]] = {
    "float": float,
    "complex": complex,
    "bytes": bytes.fromhex,
    "bytearray": bytearray.fromhex,
    "range": lambda bounds: range(*bounds),
    "path": pathlib.Path,
}


class Stored(Protocol):
    def state(self, name: str) -> str: ...
    def read(self, name: str, targets: list[Any]) -> None: ...


def rebuild(found: Stored, name: str, tracked: Mapping[str, Any]) -> Any:
    import json

    rebuilder = _Rebuilder(found, name, tracked)
    state = rebuilder.value(json.loads(found.state(name)))
    rebuilder.read()
    return state


class _Rebuilder:
    def __init__(self, found: Stored, name: str, tracked: Mapping[str, Any]) -> None:
        self._found, self._name, self._tracked = found, name, tracked
        self._torch: Any = None
        self._present: dict[str, Any] | None = None
        self._targets: list[Target] = []
        self._staged_bytes = 0

    def value(self, node: Any) -> Any:
        if type(node) is list:
            return node if set(map(type, node)) <= PLAIN else [self.value(item) for item in node]
        if type(node) is not dict:
            return node
        tag = next(iter(node), "")
        if not tag.startswith("$"):
            return {key: self.value(item) for key, item in node.items()}
        return self._tagged(tag[1:], node[tag])

    def read(self) -> None:
        targets, self._targets, self._staged_bytes = self._targets, [], 0
        self._found.read(self._name, [(target.info, target.memory) for target in targets])
        for target in targets:
            if target.finish:
                target.finish()

    def _fill(self, target: Target, at_once: bool = False) -> Any:
        self._targets.append(target)
        self._staged_bytes += target.memory.size if target.finish else 0
        if at_once or self._staged_bytes >= STAGING_BYTES:
            self.read()
        return target.value

    def _tagged(self, tag: str, content: Any) -> Any:
        if tag in SCALARS:
            return SCALARS[tag](content)
        if tag in COLLECTIONS:
            return COLLECTIONS[tag](self.value(content))
        match tag:
            case "dict":
                return self._dict(content)
            case "Counter":
                return collections.Counter(self._dict(content))
            case "OrderedDict":
                ordered = collections.OrderedDict(self._dict(content[0]))
                vars(ordered).update(self._dict(content[1]))
                return ordered
            case "defaultdict":
                return collections.defaultdict(FACTORIES.get(content[1]), self._dict(content[0]))
            case "deque":
                return collections.deque(self.value(content[0]), content[1])
            case "enum":
                return self._class(content, enum.Enum)(self.value(content[2]))
            case "namedtuple":
                return self._class(content, tuple)._make(self.value(content[2]))
        return self._leaf(tag, content)

    def _dict(self, pairs: list[Any]) -> dict[Any, Any]:
        return {self.value(key): self.value(item) for key, item in pairs}

    def _class(self, content: list[Any], base: type) -> Any:
        kind = class_named(content[0], content[1])
        if not (isinstance(kind, type) and issubclass(kind, base)):
            raise ConfigError(
                f'cannot restore "{self._name}": it holds a {content[0]}.{content[1]}, '
                "which this program has not imported"
            )
        return kind

    def _leaf(self, tag: str, content: Any) -> Any:
        if tag.startswith("numpy."):
            from rankwise._checkpoint import arrays

            return arrays.restore(tag, content, self._fill)
        if tag == "jax.array":
            from rankwise._checkpoint import pytrees

            if self._present is None:
                self._present = flatten(self._tracked[self._name], self._name).leaves
            return pytrees.restore(content, self._present.get(content["name"]), self._fill)
        if tag.startswith("torch."):
            from rankwise._checkpoint import placing

            self._torch = self._torch or placing.Placer(self._name, self._tracked)
            return self._torch.restore(tag, content, self._fill)
        raise ConfigError(f'cannot restore "{self._name}": Python cannot read its ${tag:.40}')
