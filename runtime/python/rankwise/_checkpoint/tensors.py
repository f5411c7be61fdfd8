"""Describes PyTorch's tensors in a tracked state."""

import sys
from collections.abc import Callable
from typing import Any

import torch

from rankwise._checkpoint.leaves import Memory, Source, Unsavable
from rankwise._core import Sharing, TensorInfo


def is_dtensor(value: object) -> bool:
    # Importing it takes half a second, and nothing is one before that.
    module = sys.modules.get("torch.distributed.tensor")
    return module is not None and isinstance(value, module.DTensor)


def local_part(tensor: Any) -> torch.Tensor:
    local: torch.Tensor = tensor.detach().to_local() if is_dtensor(tensor) else tensor.detach()
    # The result of a collective may still be on its way.
    return local.wait() if hasattr(local, "wait") else local


def memory_of(tensor: torch.Tensor) -> Memory:
    # Not through NumPy, which would forbid the tensor to be resized from then on.
    return Memory(tensor, tensor.data_ptr(), tensor.numel() * tensor.element_size())


def info_of(name: str, tensor: Any, sharing: Sharing = Sharing.own) -> TensorInfo:
    shape, offset = tuple(tensor.shape), (0,) * tensor.ndim
    if is_dtensor(tensor):
        shape, offset, sharing = _shard_of(tensor)
    dtype = _name_of(tensor.dtype)
    return TensorInfo(name, dtype, tensor.element_size(), tensor.shape, offset, shape, sharing)


class Describer:
    def __init__(self, stateful: object) -> None:
        kinds = torch.nn.Module, torch.optim.Optimizer, torch.optim.lr_scheduler.LRScheduler
        self._follows_parameters = isinstance(stateful, kinds)
        # What `attach` keeps for a framework, such as running metrics.
        self._follows_rank_0 = getattr(stateful, "follows_rank_0", False) is True
        buffers = stateful.buffers() if isinstance(stateful, torch.nn.Module) else ()
        self._buffers = {
            b.data_ptr() for b in buffers if type(b) is torch.Tensor and not b.is_sparse
        }

    def describe(self, value: Any, add: Callable[..., str]) -> tuple[str, Any]:
        if isinstance(value, torch.dtype):
            return "torch.dtype", _name_of(value)
        if isinstance(value, torch.device):
            return "torch.device", str(value)
        if isinstance(value, torch.Size):
            return "torch.Size", list(value)
        _check_savable(value)
        if not value.is_sparse:
            return "torch.tensor", self._dense(value, add)
        indices = self._dense(value._indices(), add, "indices")
        values = self._dense(value._values(), add, "values")
        return "torch.sparse", [indices, values, list(value.shape), value.is_coalesced()]

    def _dense(self, tensor: Any, add: Callable[..., str], *keys: str) -> dict[str, Any]:
        content: dict[str, Any] = {
            "name": add(self._source, tensor, *keys),
            "dtype": _name_of(tensor.dtype),
            "shape": list(tensor.shape),
        }
        local = local_part(tensor)
        if local.device.type != "cpu":
            content["device"] = local.device.type
        if not local.is_contiguous():
            # Fused optimizers need their state in the layout of its parameter.
            content["order"] = sorted(range(local.ndim), key=lambda axis: -local.stride()[axis])
        if tensor.requires_grad:
            content["requires_grad"] = True
        if isinstance(tensor, torch.nn.Parameter):
            content["parameter"] = True
        if is_dtensor(tensor):
            content["sharded_axes"] = [getattr(how, "dim", None) for how in tensor.placements]
        return content

    def _source(self, name: str, tensor: Any) -> Source:
        def dense() -> torch.Tensor:
            return local_part(tensor).resolve_conj().resolve_neg().contiguous()

        info = info_of(name, tensor, self._sharing_of(tensor))
        on_gpu = (lambda: memory_of(dense())) if tensor.is_cuda else None
        return Source(info, lambda: memory_of(dense().cpu()), on_gpu)

    def _sharing_of(self, tensor: Any) -> Sharing:
        if self._follows_rank_0 and not is_dtensor(tensor):
            return Sharing.buffer
        if not is_dtensor(tensor) and tensor.numel() and tensor.data_ptr() in self._buffers:
            return Sharing.buffer
        is_replicated = self._follows_parameters or isinstance(tensor, torch.nn.Parameter)
        return Sharing.replicated if is_replicated else Sharing.own


def _check_savable(value: Any) -> None:
    if torch.nn.parameter.is_lazy(value):
        raise Unsavable("a lazy tensor; run the model once before you track it")
    local = local_part(value) if is_dtensor(value) else value
    is_plain = type(local) is torch.Tensor or (
        # Libraries mark parameters by subclassing, and only some change what the bytes mean.
        isinstance(local, torch.nn.Parameter) and type(local.detach()) is torch.Tensor
    )
    if not is_plain:
        raise Unsavable(f"a {type(local).__qualname__}, and not a plain tensor or a DTensor")
    if local.is_meta:
        raise Unsavable("on the meta device; call to_empty() before you track it")
    if (
        local.is_quantized
        or local.is_nested
        or local.layout not in (torch.strided, torch.sparse_coo)
    ):
        raise Unsavable("a quantized, nested or compressed tensor; save it in a file of your own")


def _shard_of(tensor: Any) -> tuple[tuple[int, ...], tuple[int, ...], Sharing]:
    from torch.distributed.tensor._utils import compute_local_shape_and_global_offset

    mesh, placements = tensor.device_mesh, tensor.placements
    if any(how.is_partial() for how in placements):
        raise Unsavable("a DTensor that is a partial sum; redistribute it first")
    if mesh.get_coordinate() is None:
        raise Unsavable("a DTensor whose mesh does not hold this rank")
    shape, offset = compute_local_shape_and_global_offset(tensor.shape, mesh, placements)
    local = local_part(tensor)
    if local.numel() and tuple(local.shape) != tuple(shape):
        raise Unsavable(f"a DTensor whose shard is {tuple(local.shape)}, where {shape} is due")
    is_alone = mesh.size() == torch.distributed.get_world_size() and not any(
        how.is_replicate() for how in placements
    )
    return tuple(shape), tuple(offset), Sharing.shard if is_alone else Sharing.replicated_shard


def _name_of(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")
