"""Fashion-MNIST in PyTorch with the runtime: killed, stopped or not, it ends with one result."""

import argparse
import hashlib
from pathlib import Path

import torch
from torch import nn

import rankwise
import rankwise.torch


def load(folder: Path, split: str) -> rankwise.ArrayDataset:
    return rankwise.ArrayDataset(
        image=folder / f"{split}-images-idx3-ubyte.gz",
        label=folder / f"{split}-labels-idx1-ubyte.gz",
    )


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default="/usr/share/datasets/fashion-mnist")
    parser.add_argument("--checkpoints", required=True, help="a shared folder, or s3://...")
    parser.add_argument("--checkpoint-every", type=int, default=100, metavar="STEPS")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--global-batch", type=int, default=256)
    return parser.parse_args()


def test_accuracy(network: nn.Module, data: rankwise.ArrayDataset) -> float:
    state = rankwise.ProcessState()
    loader = rankwise.torch.DataLoader(data, batch_size=512)
    correct = 0
    network.eval()
    for batch in loader:
        guesses = network(batch["image"].to(state.device) / 255).argmax(1).cpu()
        correct += int((guesses == batch["label"])[: loader.valid].sum())  # padding does not count
    return sum(state.all_gather(correct)) / len(data)


def main() -> None:
    args = parse_arguments()
    state = rankwise.ProcessState()
    if args.global_batch % state.world_size:
        raise SystemExit(f"--global-batch must be a multiple of the {state.world_size} ranks")
    rankwise.torch.init_process_group()

    rankwise.set_seed()
    layers = [nn.Flatten(), nn.Linear(784, 128), nn.ReLU(), nn.Dropout(0.1), nn.Linear(128, 10)]
    network = nn.Sequential(*layers).to(state.device)
    rankwise.seed_per_rank()
    # By default DDP regroups its buckets after a process's first step, which changes the order of
    # additions, so that a resumed run would differ in the last bits.
    model = nn.parallel.DistributedDataParallel(network, find_unused_parameters=True)
    optimizer = torch.optim.Adam(model.parameters(), lr=2e-3)
    loader = rankwise.torch.DataLoader(
        load(args.data, "train"), args.global_batch // state.world_size, shuffle=True, num_workers=1
    )

    checkpoints = rankwise.Checkpoints(args.checkpoints)
    checkpoints.track(loader)
    checkpoints.track(model, "model")
    checkpoints.track(optimizer, "optimizer")
    step = 0
    if saved := checkpoints.resume():
        step = saved.step
        state.print(f"resumed at step {step}")

    total_steps = args.epochs * len(loader)
    while step < total_steps:
        for batch in loader:
            images, labels = batch["image"].to(state.device), batch["label"].to(state.device)
            loss = nn.functional.cross_entropy(model(images / 255), labels.long())
            optimizer.zero_grad()
            torch.autograd.backward(loss)
            optimizer.step()
            step += 1
            state.report(step, total_steps, loss=loss)

            stopping = state.should_stop()
            if step % args.checkpoint_every == 0:
                with checkpoints.save(step):
                    pass  # what is tracked is saved as the block ends
            checkpoints.snapshot(step)  # when it is cheap enough, and always at a stop
            if stopping:
                return

    accuracy = test_accuracy(network, load(args.data, "t10k"))
    weights = nn.utils.parameters_to_vector(network.parameters()).detach().cpu().numpy()
    digests = set(state.all_gather(hashlib.sha256(weights.tobytes()).hexdigest()[:16]))
    if len(digests) != 1:
        raise SystemExit(f"the ranks ended with different weights: {digests}")
    state.print(f"test accuracy {accuracy:.2%}, weights {digests.pop()} on all ranks")


if __name__ == "__main__":
    main()
