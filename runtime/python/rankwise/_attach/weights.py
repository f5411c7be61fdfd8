"""What a snapshot holds of a trainer's model."""

import sys
from typing import Any

import torch

from rankwise._checkpoint import without_wrappers
from rankwise._core import ConfigError


class Weights(torch.nn.Module):
    """Tied weights are held once. Those that PEFT has frozen come from the pretrained model."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = without_wrappers(model)
        fsdp = sys.modules.get("torch.distributed.fsdp")
        # The state_dict of FSDP 1 would gather the whole model, so each rank keeps its own shards.
        self.is_flat = fsdp is not None and any(
            isinstance(part, fsdp.FullyShardedDataParallel) for part in model.modules()
        )
        self._frozen = {
            id(parameter)
            for part in model.modules()
            if "peft_config" in vars(part)
            for parameter in part.parameters()
            if not parameter.requires_grad
        }

    def state_dict(self, *_: Any, **_named: Any) -> Any:
        if self.is_flat:
            whole = dict(self.model.named_parameters()) | dict(self.model.named_buffers())
        else:
            whole = self.model.state_dict(keep_vars=True)
        state, seen = {}, set()
        for name, value in whole.items():
            if not isinstance(value, torch.Tensor):
                state[name] = value
            elif id(value) not in seen and (value.requires_grad or id(value) not in self._frozen):
                seen.add(id(value))
                self._frozen.discard(id(value))
                state[name] = value.detach()
        return state

    def load_state_dict(self, state_dict: Any, strict: bool = True, assign: bool = False) -> Any:
        present = self.state_dict()
        if missing := present.keys() - state_dict.keys():
            raise ConfigError(f"the checkpoints are of another model, which had no {min(missing)}")
        if self.is_flat:
            for name, tensor in present.items():
                tensor.copy_(state_dict[name])
        elif extra := self.model.load_state_dict(state_dict, strict=False).unexpected_keys:
            raise ConfigError(f"the checkpoints are of another model, which had {extra[0]}")

    def fingerprint(self) -> list[int]:
        """Of the values, since a change through `.data` leaves no other trace."""
        tensors = (*self.model.parameters(), *self.model.buffers())
        local = (getattr(tensor, "_local_tensor", tensor).detach() for tensor in tensors)
        return [_sum_of_bits(tensor) for tensor in local if tensor.layout == torch.strided]


def _sum_of_bits(tensor: torch.Tensor) -> int:
    whole = {1: torch.uint8, 2: torch.int16, 4: torch.int32}.get(tensor.element_size(), torch.int64)
    # In pieces, because each is widened to 64 bits.
    return int(sum(piece.sum() for piece in torch.split(tensor.reshape(-1).view(whole), 1 << 20)))
