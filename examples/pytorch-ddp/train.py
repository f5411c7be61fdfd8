"""A stock DistributedDataParallel script on Fashion-MNIST. It imports nothing of Rankwise."""

import argparse
import gzip
import hashlib
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset


def read_idx(path: Path, header_bytes: int) -> torch.Tensor:
    contents = bytearray(gzip.decompress(path.read_bytes()))
    return torch.frombuffer(contents, dtype=torch.uint8, offset=header_bytes)


def load(folder: Path, split: str) -> TensorDataset:
    images = read_idx(folder / f"{split}-images-idx3-ubyte.gz", 16).view(-1, 28 * 28)
    labels = read_idx(folder / f"{split}-labels-idx1-ubyte.gz", 8)
    return TensorDataset(images, labels.long())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default="/usr/share/datasets/fashion-mnist")
    parser.add_argument("--epochs", type=int, default=1)
    args = parser.parse_args()

    dist.init_process_group("gloo")
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(28 * 28, 128), nn.ReLU(), nn.Linear(128, 10))
    model = nn.parallel.DistributedDataParallel(network)
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
    train = load(args.data, "train")
    sampler: DistributedSampler[int] = DistributedSampler(train)
    for epoch in range(args.epochs):
        sampler.set_epoch(epoch)
        for images, labels in DataLoader(train, batch_size=128, sampler=sampler):
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(images / 255), labels)
            torch.autograd.backward(loss)
            optimizer.step()

    images, labels = load(args.data, "t10k").tensors
    accuracy = (network(images / 255).argmax(1) == labels).float().mean()
    weights = nn.utils.parameters_to_vector(network.parameters()).detach().numpy()
    print(
        f"rank {dist.get_rank()} of {dist.get_world_size()}: test accuracy {accuracy:.2%},"
        f" weights {hashlib.sha256(weights.tobytes()).hexdigest()[:16]}"
    )
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
