"""The model of these benchmarks: 26M parameters, which are 315 MB with AdamW's moments."""

import torch
from torch import nn
from torch.distributed.fsdp import fully_shard


def network():
    layers = [nn.TransformerEncoderLayer(512, 8, batch_first=True) for _ in range(3)]
    return nn.Sequential(nn.Embedding(16384, 512), *layers, nn.Linear(512, 16384))


def build(copies=1, trained=False, sharded=False):
    model = nn.Sequential(*(network() for _ in range(copies)))
    if sharded:
        fully_shard(model)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    if trained:
        for parameter in model.parameters():
            parameter.grad = torch.randn_like(parameter)
        optimizer.step()
        optimizer.zero_grad()
    return model, optimizer


def tensors_of(model, optimizer):
    moments = (tensor for entry in optimizer.state.values() for tensor in entry.values())
    whole = (tensor.detach() for tensor in (*model.parameters(), *moments))
    return [tensor.to_local() if hasattr(tensor, "to_local") else tensor for tensor in whole]
