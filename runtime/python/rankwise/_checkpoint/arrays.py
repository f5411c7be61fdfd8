"""NumPy's arrays and scalars in a tracked state."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rankwise._checkpoint.leaves import Memory, Source, Target, Unsavable
from rankwise._core import ConfigError, Sharing, TensorInfo


def describe(value: Any, add: Callable[..., str]) -> tuple[str, Any]:
    if not (type(value) is np.ndarray or isinstance(value, np.generic)):
        raise Unsavable(f"a NumPy {type(value).__qualname__}; give a plain array")
    if value.dtype.hasobject or value.dtype.names:
        raise Unsavable(f"an array of {value.dtype}, and not of numbers or text")
    if np.dtype(value.dtype.str) != value.dtype:
        raise Unsavable(f"an array of {value.dtype}, which NumPy cannot name; give a view of it")
    if isinstance(value, np.generic):
        array = np.asarray(value)
        return "numpy.scalar", [array.dtype.str, array.tobytes().hex()]
    order = "F" if np.isfortran(value) else "C"
    return "numpy.array", [add(_source, value), value.dtype.str, value.shape, order]


def restore(tag: str, content: list[Any], fill: Callable[[Target], Any]) -> Any:
    if tag == "numpy.scalar":
        return np.frombuffer(bytes.fromhex(content[1]), content[0])[0]
    name, dtype, shape, order = content
    if np.dtype(dtype).hasobject:
        raise ConfigError(f"{name} is said to hold objects, which no save writes")
    array = np.empty(shape, dtype, order)
    if array.flags.c_contiguous:
        return fill(Target(array, _info(name, array), memory_of(array)))
    staged = np.empty(shape, dtype)
    return fill(
        Target(array, _info(name, array), memory_of(staged), lambda: np.copyto(array, staged))
    )


def _source(name: str, array: Any) -> Source:
    return Source(_info(name, array), lambda: memory_of(np.ascontiguousarray(array)))


def _info(name: str, array: Any) -> TensorInfo:
    dtype = array.dtype.name if array.dtype.isnative else array.dtype.str
    origin = [0] * array.ndim
    return TensorInfo(name, dtype, array.itemsize, array.shape, origin, array.shape, Sharing.own)


def memory_of(array: Any) -> Memory:
    return Memory(array, array.__array_interface__["data"][0], array.nbytes)
