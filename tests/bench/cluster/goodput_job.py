"""`goodput_job.py DIR STEPS MODE`: DDP on 315 MB of state, with a dataset on a loader worker.

MODE is `snapshots`, under Rankwise; or with nothing of Rankwise, the steps between two torch.saves,
of which 0 means none. Rank 0 appends the time and the step to DIR/steps. The last rank kills itself
when DIR/kill appears.
"""

import os
import signal
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn

folder, total_steps, mode = Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3]


class Text(torch.utils.data.Dataset):
    def __len__(self):
        return 10**6

    def __getitem__(self, index):
        return torch.randint(16384, (17,))


def build():
    layers = [nn.TransformerEncoderLayer(512, 8, batch_first=True) for _ in range(3)]
    network = nn.Sequential(nn.Embedding(16384, 512), *layers, nn.Linear(512, 16384))
    model = nn.parallel.DistributedDataParallel(network)
    return model, torch.optim.AdamW(model.parameters(), fused=True)


def train(model, optimizer, loader, first_step):
    for step, tokens in zip(range(first_step + 1, total_steps + 1), loader, strict=False):
        if dist.get_rank() == dist.get_world_size() - 1 and (folder / "kill").exists():
            (folder / "kill").unlink()
            os.kill(os.getpid(), signal.SIGKILL)
        scores = model(tokens[:, :-1]).flatten(0, 1)
        loss = nn.functional.cross_entropy(scores, tokens[:, 1:].flatten())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if dist.get_rank() == 0:
            with (folder / "steps").open("a") as steps:
                print(time.time(), step, file=steps)
        yield step, loss


def with_rankwise():
    import rankwise.torch

    state = rankwise.ProcessState()
    rankwise.torch.init_process_group()
    rankwise.set_seed(1)
    model, optimizer = build()
    rankwise.seed_per_rank()
    loader = rankwise.torch.DataLoader(Text(), 1, shuffle=True, num_workers=1)
    checkpoints = rankwise.Checkpoints(folder / "checkpoints")
    for name, part in {"loader": loader, "model": model, "optimizer": optimizer}.items():
        checkpoints.track(part, name)
    saved = checkpoints.resume()
    for step, loss in train(model, optimizer, loader, saved.step if saved else 0):
        state.report(step, total_steps, loss=loss)
        stopping = state.should_stop()
        checkpoints.snapshot(step)
        if stopping:
            break


def with_torch_alone(save_every):
    """It also saves when it is told to stop. Its order of samples does not resume."""
    told_to_stop, path, first_step = torch.zeros(1), folder / "state.pt", 0
    dist.init_process_group("gloo")
    model, optimizer = build()
    if path.exists():
        weights, moments, first_step = torch.load(path, mmap=True)
        model.load_state_dict(weights)
        optimizer.load_state_dict(moments)
    loader = torch.utils.data.DataLoader(Text(), 1, num_workers=1, worker_init_fn=outlast_stops)
    signal.signal(signal.SIGTERM, lambda *_: told_to_stop.fill_(1))
    for step, _ in train(model, optimizer, loader, first_step):
        dist.all_reduce(stopping := told_to_stop.clone())
        if dist.get_rank() == 0 and save_every and (stopping or step % save_every == 0):
            with (folder / "state.partial").open("wb") as file:
                torch.save((model.state_dict(), optimizer.state_dict(), step), file)
                os.fsync(file.fileno())
            os.replace(file.name, path)
        if stopping:
            sys.exit(1)  # or torchrun takes the job for finished


def outlast_stops(_worker):
    """torchrun signals the whole process group."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)


with_rankwise() if mode == "snapshots" else with_torch_alone(int(mode))
