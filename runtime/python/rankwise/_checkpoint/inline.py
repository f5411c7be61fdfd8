"""A small state as plain JSON data, with the bytes of its tensors in hexadecimal."""

import ctypes
from typing import Any

from rankwise._checkpoint.flatten import flatten
from rankwise._checkpoint.rebuild import rebuild
from rankwise._core import ConfigError


class _Holder:
    def __init__(self, state: Any) -> None:
        self._state = state

    def state_dict(self) -> Any:
        return self._state


def to_plain(state: Any, name: str) -> dict[str, Any]:
    """Raises ConfigError for what a checkpoint could not hold either."""
    flat, tensors = flatten(_Holder(state), name), {}
    for source in flat.sources:
        memory = source.memory()
        tensors[source.info.name] = ctypes.string_at(memory.address, memory.size).hex()
    return {"json": flat.text, "tensors": tensors}


def from_plain(plain: dict[str, Any], name: str) -> Any:
    return rebuild(_Reader(plain), name, {name: _Holder(None)})


class _Reader:
    def __init__(self, plain: dict[str, Any]) -> None:
        self._plain = plain

    def state(self, name: str) -> str:
        return str(self._plain["json"])

    def read(self, name: str, targets: list[Any]) -> None:
        for info, memory in targets:
            data = bytes.fromhex(self._plain["tensors"][info.name])
            if len(data) != memory.size:
                raise ConfigError(f"the state of {name} is damaged: {info.name} has another size")
            ctypes.memmove(memory.address, data, memory.size)
