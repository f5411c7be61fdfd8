"""A small GPT whose attention heads and hidden units are split over a tensor-parallel group."""

from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

import rankwise


class _Sum(torch.autograd.Function):
    """Adds a tensor over the group, either on the way forward or on the way back."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, group: dist.ProcessGroup, forward: bool) -> Tensor:
        ctx.group, ctx.backward_sum = group, not forward
        return _summed(x, group) if forward else x.view_as(x)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return _summed(gradients[0], ctx.group) if ctx.backward_sum else gradients[0], None, None


def _summed(x: Tensor, group: dist.ProcessGroup) -> Tensor:
    total = x.clone(memory_format=torch.contiguous_format)
    dist.all_reduce(total, group=group)
    return total


class Attention(nn.Module):
    def __init__(self, width: int, heads: int, shards: int) -> None:
        super().__init__()
        if heads % shards:
            raise ValueError(f"{heads} heads cannot be split over {shards} tensor-parallel ranks")
        self.heads = heads // shards
        self.inward = nn.Linear(width, 3 * width // shards)
        self.outward = nn.Linear(width // shards, width, bias=False)

    def forward(self, x: Tensor) -> Any:
        query, key, value = self.inward(x).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        # Each rank holds other heads, so each needs dropout masks of its own.
        with rankwise.rng_state("local_seed"):
            mixed = nn.functional.scaled_dot_product_attention(
                query, key, value, dropout_p=0.1, is_causal=True
            )
        return self.outward(mixed.transpose(1, 2).flatten(2))


class Residual(nn.Module):
    """x + shard(x), where each rank of the group computes one term of the sum."""

    def __init__(self, width: int, shard: nn.Module, group: dist.ProcessGroup) -> None:
        super().__init__()
        self.norm, self.shard, self.group = nn.LayerNorm(width), shard, group

    def forward(self, x: Tensor) -> Tensor:
        add: Any = _Sum.apply
        update = add(self.shard(add(self.norm(x), self.group, False)), self.group, True)
        # The default generator agrees within the group, so its ranks keep equal activations.
        return x + nn.functional.dropout(update, 0.1)


class Gpt(nn.Module):
    def __init__(
        self, vocabulary: int, context: int, group: dist.ProcessGroup, width: int = 64
    ) -> None:
        super().__init__()
        self.tokens = nn.Embedding(vocabulary, width)
        self.positions = nn.Parameter(torch.zeros(context, width))
        self.blocks = nn.Sequential()
        hidden = 4 * width // group.size()
        for _ in range(2):
            # Shards differ within the group, and agree between data replicas.
            with rankwise.rng_state("shard_seed"):
                attention = Attention(width, heads=4, shards=group.size())
                mlp = nn.Sequential(
                    nn.Linear(width, hidden), nn.GELU(), nn.Linear(hidden, width, bias=False)
                )
            self.blocks.extend([Residual(width, attention, group), Residual(width, mlp, group)])
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, vocabulary))

    def forward(self, tokens: Tensor) -> Any:
        return self.head(self.blocks(self.tokens(tokens) + self.positions))
