"""What is tracked comes back exactly as it was given, in one process."""

import collections
import decimal
import enum
import json
import math
import random
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn
from torch.optim import lr_scheduler

import rankwise

DTYPES = [
    "bool",
    "uint8",
    "int16",
    "int64",
    "float16",
    "bfloat16",
    "float64",
    "complex64",
    "float8_e4m3fn",
]


class Holder:
    def __init__(self, state=None):
        self.state = state

    def state_dict(self):
        return self.state

    def load_state_dict(self, state):
        self.state = state


def save(folder, **tracked):
    checkpoints = rankwise.Checkpoints(folder)
    for name, stateful in tracked.items():
        checkpoints.track(stateful, name)
    with checkpoints.save(1):
        pass


def resume(folder, **tracked):
    checkpoints = rankwise.Checkpoints(folder)
    for name, stateful in tracked.items():
        checkpoints.track(stateful, name)
    return checkpoints.resume()


def exactly(value):
    """Equal only for values that nothing but their identity tells apart."""
    if isinstance(value, torch.Tensor):
        dense = value.detach().to_dense().resolve_conj()
        content = (
            dense.reshape(-1)
            .clone(memory_format=torch.contiguous_format)
            .view(torch.uint8)
            .tolist()
            if dense.numel()
            else []
        )
        return type(value), value.layout, value.dtype, value.shape, value.requires_grad, content
    if isinstance(value, np.ndarray | np.generic):
        return (
            type(value),
            value.dtype,
            value.shape,
            np.isfortran(np.asarray(value)),
            value.tobytes(),
        )
    if isinstance(value, dict):
        extras = (
            getattr(value, "default_factory", None),
            exactly(list(getattr(value, "__dict__", {}).items())),
        )
        return type(value), [(exactly(key), exactly(item)) for key, item in value.items()], extras
    if isinstance(value, list | tuple | collections.deque):
        return type(value), [exactly(item) for item in value], getattr(value, "maxlen", None)
    return type(value), value if isinstance(value, set | frozenset) else repr(value)


def random_tensor(draw):
    shape = [draw.randrange(4) for _ in range(draw.randrange(4))]
    tensor = (torch.randn(shape) * 9).to(getattr(torch, draw.choice(DTYPES)))
    views = [
        tensor,
        tensor.conj(),
        tensor.permute(*reversed(range(tensor.ndim))) if shape else tensor,
    ]
    return draw.choice([*views, tensor[::2] if shape else tensor, tensor.expand(2, *shape)])


def random_state(draw, depth=0):
    keys = [
        0,
        -1,
        "0",
        "a",
        "a.b",
        "$float",
        "__metadata__",
        "",
        "\udce9",
        (1, "x"),
        None,
        2.5,
        b"k",
    ]
    leaves = [
        None, True, 0, -(2**200), 0.1, -0.0, 3.0, math.inf, -math.inf, math.nan, 1 - 2j,
        "é\udce9\0", b"\xff", bytearray(b"a"), range(1, 9, 2), Path("/data"), {1, "a"},
        frozenset({(1, 2)}), re.IGNORECASE, np.float64(0.5), np.int8(3), np.bool_(True),
        np.str_("a"), np.str_(""), np.array(["a", "bcd"]), np.array(7),
        np.arange(6, dtype=">i4").reshape(2, 3), np.ones((2, 3), order="F").cumsum(0),
        np.arange(9.0)[::2], np.array(["2026-01-01"], "datetime64[D]"),
        np.random.default_rng(1).bit_generator.state, torch.bfloat16, torch.device("cpu"),
        torch.Size([2, 3]), torch.eye(3).to_sparse(), nn.Parameter(torch.ones(2)),
        torch.ones(2, requires_grad=True), decimal.DecimalTuple(0, (1,), 2),
    ]  # fmt: skip
    if depth > 3 or draw.random() < 0.15 * depth:
        return draw.choice(leaves) if draw.random() < 0.6 else random_tensor(draw)
    items = [random_state(draw, depth + 1) for _ in range(draw.randrange(5))]
    pairs = dict(zip(draw.sample(keys, len(items)), items, strict=True))
    ordered = (
        collections.OrderedDict(pairs),
        collections.defaultdict(list, pairs),
        collections.Counter(pairs),
    )
    return draw.choice([items, tuple(items), collections.deque(items, 9), pairs, pairs, *ordered])


@pytest.mark.parametrize("seed", range(4))
def test_any_state_comes_back_as_it_was(tmp_path, seed):
    draw = random.Random(seed)
    torch.manual_seed(seed)
    states = {f"state/{index}": random_state(draw) for index in range(25)}
    save(tmp_path, **{name: Holder(state) for name, state in states.items()})
    holders = {name: Holder() for name in states}
    saved = resume(tmp_path, **holders)
    for name, state in states.items():
        assert exactly(holders[name].state) == exactly(state)
    for file in saved.path.glob("_rankwise/*.safetensors"):
        assert safetensors.torch.load_file(file)


def itself():
    state = []
    state.append(state)
    return state


@pytest.mark.parametrize(
    ("make", "why"),
    [
        (object, "a object"),
        (lambda: print, "a builtin_function"),
        (lambda: np.array([None]), "array of object"),
        (lambda: np.ma.array([1]), "MaskedArray"),
        (lambda: collections.defaultdict(lambda: 1), "factory of its own"),
        (lambda: enum.Enum("Local", "a").a, "not defined at the top"),
        (lambda: torch.ones(1, device="meta"), "meta device"),
        (lambda: nn.LazyLinear(1).weight, "lazy"),
        (torch.Generator, "a Generator"),
        (itself, "inside itself"),
    ],
)
def test_what_cannot_be_saved_is_refused_by_track_with_its_place(tmp_path, make, why):
    checkpoints = rankwise.Checkpoints(tmp_path)
    with pytest.raises(rankwise.ConfigError, match=rf'"odd".*\[\'a\'\]\[1\].* is .*{why}'):
        checkpoints.track(Holder({"a": [0, make()]}), "odd")
    checkpoints.track(Holder(), "odd")


SCHEDULERS = {
    "steps": lambda o: lr_scheduler.MultiStepLR(o, [2, 4]),
    "plateau": lambda o: lr_scheduler.ReduceLROnPlateau(o, patience=0),
    "cycle": lambda o: lr_scheduler.OneCycleLR(o, 0.1, 9, cycle_momentum=False),
    "sequence": lambda o: lr_scheduler.SequentialLR(
        o, [lr_scheduler.LambdaLR(o, lambda step: 0.5), lr_scheduler.CosineAnnealingLR(o, 5)], [4]
    ),
}
OPTIMIZERS = {
    "steps": lambda p: torch.optim.AdamW(p, fused=True),
    "plateau": lambda p: torch.optim.SGD(p, 0.1, momentum=0.9),
    "cycle": lambda p: torch.optim.Adagrad(p),
    "sequence": lambda p: torch.optim.Adafactor(p),
}


def build(kind, seed):
    torch.manual_seed(seed)
    layers = nn.Conv2d(3, 4, 2), nn.BatchNorm2d(4), nn.Dropout(), nn.Flatten(), nn.Linear(16, 4)
    model = nn.Sequential(*layers, nn.Linear(4, 4), nn.Linear(4, 4)).to(
        memory_format=torch.channels_last
    )
    model[-1].weight = model[-2].weight
    optimizer = OPTIMIZERS[kind](model.parameters())
    scaler = torch.amp.GradScaler("cpu", growth_interval=2)
    return {
        "model": model,
        "optimizer": optimizer,
        "scheduler": SCHEDULERS[kind](optimizer),
        "scaler": scaler,
    }


def train(steps, model, optimizer, scheduler, scaler):
    for _ in range(steps):
        loss = model(torch.randn(5, 3, 3, 3)).square().mean()
        optimizer.zero_grad()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        scheduler.step(*[loss.item()] * isinstance(scheduler, lr_scheduler.ReduceLROnPlateau))
    return exactly([part.state_dict() for part in (model, optimizer, scheduler, scaler)])


@pytest.mark.parametrize("kind", SCHEDULERS)
def test_a_resumed_training_is_the_undisturbed_one(tmp_path, kind):
    first = build(kind, seed=1)
    train(3, **first)
    save(tmp_path, **first)
    undisturbed = train(3, **first)
    for parts in (build(kind, seed=2), first):
        resume(tmp_path, **parts)
        assert train(3, **parts) == undisturbed


def test_other_tools_read_the_weights_and_the_checksums(place):
    model = build("steps", seed=1)["model"]
    save(place.location, model=torch.compile(model))
    path = rankwise.Checkpoints.find_latest(place.location).path
    loaded = build("steps", seed=2)["model"]
    loaded.load_state_dict(safetensors.torch.load_file(path / "_rankwise/model.rank-0.safetensors"))
    assert exactly(loaded.state_dict()) == exactly(model.state_dict())
    files = json.loads(place.read("0/1/_rankwise/manifest.json"))["files"]
    assert len(files) == 2
    for name, file in files.items():
        assert file["xxh3"] in subprocess.check_output(["xxhsum", "-H3", path / name], text=True)


def test_a_model_of_another_shape_is_refused_by_torch(tmp_path):
    save(tmp_path, model=nn.Linear(2, 3))
    with pytest.raises(RuntimeError, match="size mismatch for weight"):
        resume(tmp_path, model=nn.Linear(3, 3))


@pytest.mark.gpu
def test_state_on_a_gpu_comes_back_there(tmp_path):
    model, other = nn.Linear(3, 3).cuda(), nn.Linear(3, 3).cuda()
    holder = Holder()
    save(tmp_path, model=model, average=Holder(model.weight.detach().t()))
    resume(tmp_path, model=other, average=holder)
    assert torch.equal(other.weight, model.weight) and torch.equal(holder.state, model.weight.t())
