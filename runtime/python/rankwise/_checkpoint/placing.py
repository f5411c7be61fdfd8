"""Decides where each saved tensor is restored: in which memory, on which device, in what shards."""

from collections.abc import Callable, Mapping
from typing import Any

import torch

from rankwise._checkpoint.flatten import flatten
from rankwise._checkpoint.leaves import Target
from rankwise._checkpoint.tensors import info_of, is_dtensor, local_part, memory_of
from rankwise._core import ConfigError

# torch reuses pinned memory, which spares the page faults of fresh memory, but never frees it.
_MOST_PINNED_BYTES = 128 << 20


class Placer:
    """Each tensor is placed like the one that the object has under that name now."""

    def __init__(self, name: str, tracked: Mapping[str, Any]) -> None:
        self._name, self._tracked = name, tracked
        stateful = tracked[name]
        self._present = flatten(stateful, name).leaves
        # These two only copy or adopt what they are given, so their own memory can be filled.
        self._fills_in_place = isinstance(stateful, torch.nn.Module | torch.optim.Optimizer)
        groups = stateful.param_groups if isinstance(stateful, torch.optim.Optimizer) else []
        parameters = [parameter for group in groups for parameter in group["params"]]
        self._parameters = {f"state.{index}": p for index, p in enumerate(parameters)}
        self._taken = {local_part(p).data_ptr() for p in parameters if not p.is_sparse}

    def restore(self, tag: str, content: Any, fill: Callable[..., Any]) -> Any:
        match tag:
            case "torch.dtype":
                return _dtype_named(content)
            case "torch.device":
                return torch.device(content)
            case "torch.Size":
                return torch.Size(content)
            case "torch.sparse":
                indices, values = (fill(self._target(part), at_once=True) for part in content[:2])
                return torch.sparse_coo_tensor(
                    indices, values, content[2], is_coalesced=content[3], check_invariants=True
                )
        tensor = fill(self._target(content))
        requires_grad = content.get("requires_grad", False)
        if content.get("parameter"):
            return torch.nn.Parameter(tensor, requires_grad)
        return tensor.detach().requires_grad_() if requires_grad else tensor

    def _target(self, saved: dict[str, Any]) -> Target:
        tensor = self._memory_in_place(saved)
        if tensor is None:
            tensor = self._new_tensor(saved)
        info, local = info_of(saved["name"], tensor), local_part(tensor)
        if local.device.type == "cpu" and local.is_contiguous():
            return Target(tensor, info, memory_of(local))
        pins = local.is_cuda and local.numel() * local.element_size() <= _MOST_PINNED_BYTES
        staged = torch.empty(local.shape, dtype=local.dtype, device="cpu", pin_memory=pins)
        return Target(tensor, info, memory_of(staged), lambda: local.copy_(staged))

    def _memory_in_place(self, saved: dict[str, Any]) -> Any:
        present: Any = self._present.get(saved["name"])
        if not self._fills_in_place or "_extra_state" in saved["name"] or not _fits(present, saved):
            return None
        local = local_part(present)
        is_unfit = 0 in local.stride() or local.is_conj() or local.is_neg()
        if (
            present.dtype != _dtype_named(saved["dtype"])
            or is_unfit
            or local.data_ptr() in self._taken
        ):
            return None
        self._taken.add(local.data_ptr())
        return present.detach()

    def _new_tensor(self, saved: dict[str, Any]) -> Any:
        dtype, shape = _dtype_named(saved["dtype"]), saved["shape"]
        # A new optimizer has no state yet, and its state is sharded as its parameters are.
        parameter = self._parameters.get(".".join(saved["name"].split(".")[:2]))
        like: Any = self._present.get(saved["name"], parameter)
        if is_dtensor(like) and _fits(like, saved) and (shape or "sharded_axes" in saved):
            return torch.empty_like(like.detach(), dtype=dtype)
        if "sharded_axes" in saved and (like is None or is_dtensor(like)):
            return self._new_dtensor(saved, like)
        order = saved.get("order", list(range(len(shape))))
        return torch.empty_permuted(shape, order, dtype=dtype, device=_device_for(saved, like))

    def _new_dtensor(self, saved: dict[str, Any], like: Any) -> Any:
        from torch.distributed.tensor import Replicate, Shard, empty

        axes = saved["sharded_axes"]
        mesh = self._only_mesh(saved) if like is None else like.device_mesh
        if len(axes) != mesh.ndim:
            axes = [None] * mesh.ndim
        placements = [Replicate() if axis is None else Shard(axis) for axis in axes]
        dtype = _dtype_named(saved["dtype"])
        return empty(saved["shape"], dtype=dtype, device_mesh=mesh, placements=placements)

    def _only_mesh(self, saved: dict[str, Any]) -> Any:
        if not hasattr(self, "_meshes"):
            states = (flatten(stateful, name) for name, stateful in self._tracked.items())
            self._meshes: set[Any] = {
                leaf.device_mesh
                for state in states
                for leaf in state.leaves.values()
                if is_dtensor(leaf)
            }
        meshes = [mesh for mesh in self._meshes if mesh.ndim == len(saved["sharded_axes"])]
        if len(meshes) != 1:
            raise ConfigError(
                f'cannot restore "{self._name}": {saved["name"]} was a DTensor, and there is no '
                "tensor of that name now to tell its mesh; create it before resuming"
            )
        return meshes[0]


def _fits(present: object, saved: dict[str, Any]) -> bool:
    return isinstance(present, torch.Tensor) and list(present.shape) == saved["shape"]


def _device_for(saved: dict[str, Any], like: object) -> torch.device:
    kind = saved.get("device", "cpu")
    if kind != "cpu" and isinstance(like, torch.Tensor):
        return like.device
    # An evaluator may have no GPU.
    return torch.device(kind if getattr(torch, kind).is_available() else "cpu")


def _dtype_named(name: str) -> torch.dtype:
    dtype = vars(torch).get(name)
    if not isinstance(dtype, torch.dtype):
        raise ConfigError(f"the checkpoint holds a torch.{name:.40}, which this PyTorch lacks")
    return dtype
