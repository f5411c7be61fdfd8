"""JAX's arrays in a tracked state, and the holder that tracks a pytree of them."""

import math
from collections.abc import Callable
from typing import Any, NoReturn

import jax
import numpy as np

from rankwise._checkpoint.arrays import memory_of
from rankwise._checkpoint.leaves import Source, Target, Unsavable
from rankwise._core import ConfigError, Sharing, TensorInfo

Box = tuple[tuple[int, int], ...]


def has_arrays(tree: object) -> bool:
    return any(
        isinstance(leaf, jax.Array | np.ndarray | jax.ShapeDtypeStruct)
        for leaf in jax.tree.leaves(tree)
    )


class Tree:
    """JAX's values never change, so a program puts each step's result into `value`."""

    def __init__(self, value: Any, name: str) -> None:
        self._value, self._name = value, name
        self._first: list[int] | None = list(map(id, jax.tree.leaves(value)))

    @property
    def value(self) -> Any:
        return self._value

    @value.setter
    def value(self, value: Any) -> None:
        self._value, self._first = value, None

    def require_in_use(self) -> None:
        """Otherwise every save would hold the first values, while the program trains others."""
        if self._first == list(map(id, jax.tree.leaves(self._value))):
            raise ConfigError(
                f'the pytree "{self._name}" has not changed; put each step\'s result into the '
                "`value` of what track() returned"
            )

    def state_dict(self) -> dict[str, Any]:
        leaves = jax.tree_util.tree_leaves_with_path(self._value)
        return {jax.tree_util.keystr(path): leaf for path, leaf in leaves}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        present = self.state_dict()
        if odd := present.keys() ^ state.keys():
            where = "this program's" if min(odd) in present else "the checkpoint's"
            raise ConfigError(f'cannot restore "{self._name}": only {where} has {min(odd)}')
        for path, leaf in present.items():
            if np.shape(leaf) != np.shape(state[path]):
                raise ConfigError(
                    f'cannot restore "{self._name}": {path} has the shape {np.shape(leaf)}, and '
                    f"{np.shape(state[path])} in the checkpoint"
                )
        self._value = jax.tree.unflatten(jax.tree.structure(self._value), map(state.get, present))
        self._first = list(map(id, jax.tree.leaves(self._value)))


def describe(value: Any, add: Callable[..., str]) -> tuple[str, Any]:
    if isinstance(value, jax.ShapeDtypeStruct):
        return "jax.array", {"name": add(_no_source, value)}
    if isinstance(value, jax.core.Tracer) or not isinstance(value, jax.Array):
        raise Unsavable(f"a {type(value).__qualname__}, and not an array")
    if value.is_deleted():
        raise Unsavable("an array that was donated; track the step's result instead")
    content: dict[str, Any] = {"key": str(jax.random.key_impl(value))} if _is_key(value) else {}
    data = _data_of(value)
    content |= {"name": add(_source, data), "dtype": data.dtype.name, "shape": list(data.shape)}
    return "jax.array", content | ({"weak": True} if data.weak_type else {})


def restore(saved: dict[str, Any], like: Any, fill: Callable[..., Any]) -> Any:
    """It is sharded like the array that has its place now."""
    shape, dtype = tuple(saved["shape"]), jax.numpy.dtype(saved["dtype"])
    has_place = getattr(like, "sharding", None) is not None and getattr(like, "committed", True)
    is_placed = has_place and like.shape == shape
    box = _box_of(like) if is_placed else tuple((0, size) for size in shape)
    host = _aligned([end - start for start, end in box], dtype)
    fill(Target(host, _info(saved["name"], dtype, shape, box), memory_of(host)), at_once=True)
    if is_placed:
        array = jax.make_array_from_callback(
            shape, like.sharding, lambda index: host[_within(box, _bounds(index, shape))], dtype
        )
    else:
        array = jax.device_put(host.item() if saved.get("weak") and not shape else host)
    return jax.random.wrap_key_data(array, impl=saved["key"]) if "key" in saved else array


def _aligned(shape: list[int], dtype: Any) -> Any:
    """On the CPU, JAX adopts such memory, and copies any other."""
    size = math.prod(shape) * dtype.itemsize
    room = np.empty(size + 64, np.uint8)
    return room[-room.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


def _no_source(name: str, outline: Any) -> Source:
    def refuse() -> NoReturn:
        raise ConfigError(f"{name} is only a shape; resume, or give it a value, before a save")

    return Source(TensorInfo(name, "uint8", 1, [1], [0], [1], Sharing.own), refuse)


def _is_key(array: Any) -> bool:
    return bool(jax.numpy.issubdtype(array.dtype, jax.dtypes.prng_key))


def _data_of(array: Any) -> Any:
    return jax.random.key_data(array) if _is_key(array) else array


def _source(name: str, array: Any) -> Source:
    box = _box_of(array)

    def on_host() -> Any:
        shards = {_bounds(shard.index, array.shape): shard for shard in array.addressable_shards}
        if box in shards:
            return np.ascontiguousarray(shards[box].data)
        host = np.empty([end - start for start, end in box], array.dtype)
        for bounds, shard in shards.items():
            host[_within(box, bounds)] = shard.data
        return host

    return Source(_info(name, array.dtype, array.shape, box), lambda: memory_of(on_host()))


def _info(name: str, dtype: Any, shape: tuple[int, ...], box: Box) -> TensorInfo:
    offset, part = [start for start, _ in box], tuple(end - start for start, end in box)
    sharing = Sharing.replicated if part == shape else Sharing.replicated_shard
    return TensorInfo(name, dtype.name, dtype.itemsize, shape, offset, part, sharing)


def _box_of(array: Any) -> Box:
    """The part that this process's devices hold together."""
    indices = array.sharding.addressable_devices_indices_map(array.shape).values()
    parts = {_bounds(index, array.shape) for index in indices}
    if not parts:
        raise Unsavable("an array of which this process holds no part")
    box = tuple((min(axis)[0], max(axis)[1]) for axis in zip(*parts, strict=True))
    if _size(box) != sum(map(_size, parts)):
        raise Unsavable("an array whose shards in this process are not adjacent; reorder the mesh")
    return box


def _bounds(index: Any, shape: tuple[int, ...]) -> Box:
    return tuple(part.indices(size)[:2] for part, size in zip(index, shape, strict=True))


def _within(box: Box, bounds: Box) -> tuple[slice, ...]:
    return tuple(
        slice(b[0] - start, b[1] - start) for (start, _), b in zip(box, bounds, strict=True)
    )


def _size(box: Box) -> int:
    return math.prod(end - start for start, end in box)
