"""Trains a small GPT on a token file, with tensor and data parallelism.

    RANKWISE_TOPOLOGY=tensor=2 rankwise run --nproc-per-node 4 train.py tokens.bin

Any text file is a token file of bytes. `--fsdp` shards the weights over the data replicas too.
"""

import argparse
import hashlib
import itertools
from collections.abc import Iterable
from typing import Any

import torch
import torch.distributed as dist
from model import Gpt
from torch import nn

import rankwise
import rankwise.torch

CONTEXT = 64


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tokens", nargs="+", help="raw, llm.c, .npy or Megatron token files")
    parser.add_argument("--dtype", help="of raw files: uint8 for text, uint16 for nanoGPT's")
    parser.add_argument("--vocabulary", type=int, default=256)
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--fsdp", action="store_true")
    return parser.parse_args()


def group_along(axis: str) -> dist.ProcessGroup:
    groups = rankwise.ProcessState().topology.groups(axis)
    mine: dist.ProcessGroup = dist.new_subgroups_by_enumeration(groups)[0]  # type: ignore[no-untyped-call]
    return mine


def digest(tensors: Iterable[torch.Tensor]) -> str:
    contents = b"".join(tensor.detach().cpu().numpy().tobytes() for tensor in tensors)
    return hashlib.sha256(contents).hexdigest()[:8]


def show_digests(moment: str, network: nn.Module) -> None:
    """Whole weights must agree on all ranks, and shards between data replicas."""
    state = rankwise.ProcessState()
    weights = {
        name: weight.full_tensor() if hasattr(weight, "full_tensor") else weight
        for name, weight in network.state_dict().items()
    }
    whole = digest(weight for name, weight in weights.items() if ".shard." not in name)
    shards = digest(weight for name, weight in weights.items() if ".shard." in name)
    for rank, (whole_there, shards_there) in enumerate(state.all_gather((whole, shards))):
        state.print(f"{moment}: rank {rank} whole {whole_there} shards {shards_there}")


def replicate(network: Gpt, fsdp: bool) -> Any:
    group = group_along("data")
    if not fsdp:
        return nn.parallel.DistributedDataParallel(network, process_group=group)
    from torch.distributed.device_mesh import DeviceMesh
    from torch.distributed.fsdp import fully_shard

    # FSDP broadcasts nothing: it relies on set_seed having built equal replicas.
    mesh = DeviceMesh.from_group(group, network.positions.device.type)
    return fully_shard(network, mesh=mesh)


def main() -> None:
    args = parse_arguments()
    state = rankwise.ProcessState()
    rankwise.torch.init_process_group()

    rankwise.set_seed()
    network = Gpt(args.vocabulary, CONTEXT, group_along("tensor")).to(state.device)
    rankwise.seed_per_rank()
    show_digests("start", network)
    model = replicate(network, args.fsdp)
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)

    # The ranks of one tensor group get the same windows; data replicas get different ones.
    windows = rankwise.TokenDataset(args.tokens, seq_len=CONTEXT, dtype=args.dtype)
    loader = rankwise.torch.DataLoader(windows, batch_size=8, shuffle=True, num_workers=1)
    epochs = itertools.chain.from_iterable(itertools.repeat(loader))
    for step, batch in enumerate(itertools.islice(epochs, args.steps), start=1):
        tokens = batch.to(state.device)
        logits = model(tokens[:, :-1])
        loss = nn.functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        state.report(step, args.steps, loss=loss)
        if step == 1 or step % 20 == 0:
            state.print(f"step {step} loss {loss.item():.3f}")
    show_digests("end", network)


if __name__ == "__main__":
    main()
