"""Generated datasets, samplers, collate functions and arguments, with torch as the oracle."""

import collections
import random
import time

import numpy as np
import pytest
import torch
from harness.datasets import Made, assert_same, interrupted
from torch.utils import data
from torch.utils.data.datapipes.iter import IterableWrapper

from rankwise.torch import DataLoader

Pair = collections.namedtuple("Pair", "left right")
EPOCHS = 2

LEAVES = [
    lambda i: i,
    lambda i: i / 3,
    lambda i: i % 2 == 0,
    lambda i: f"text {i}",
    lambda i: bytes([i]),
    lambda i: np.int16(i),
    lambda i: np.array(i, np.float32),
    lambda i: np.full((3, 200), i, np.uint8),
    lambda i: np.arange(600.0).reshape(20, 30).T + i,
    lambda i: np.arange(i, i + 8)[::2],
    lambda i: np.zeros((0, 2)),
    lambda i: torch.tensor(i),
    lambda i: torch.full((2, 300), i, dtype=torch.bfloat16),
    lambda i: torch.arange(12).reshape(3, 4).T * i,
]


def any_sample(rng, depth=0):
    """A function from an index to a sample of some shape."""
    if depth == 2 or rng.random() < 0.3:
        return rng.choice(LEAVES)
    parts = [any_sample(rng, depth + 1) for _ in range(2)]
    join = rng.choice(
        [
            tuple,
            list,
            Pair._make,
            lambda values: dict(zip("ab", values, strict=True)),
            lambda values: collections.OrderedDict(zip((2, 1), values, strict=True)),
        ]
    )
    return lambda i: join([part(i) for part in parts])


class Bulk(Made):
    def __getitems__(self, indices):
        return [self.make(index) for index in indices]


class Split(data.IterableDataset):
    def __init__(self, size, make, blocks):
        self.size, self.make, self.blocks = size, make, blocks

    def __iter__(self):
        info = data.get_worker_info()
        worker, workers = (info.id, info.num_workers) if info else (0, 1)
        mine = [i for i in range(self.size) if i // self.blocks % workers == worker]
        return map(self.make, mine)


class OwnIterator(Split):
    def __iter__(self):
        self.samples = super().__iter__()
        return self

    def __next__(self):
        return next(self.samples)


class Stateful(Split):
    position = 0

    def __iter__(self):
        for sample in list(super().__iter__())[self.position :]:
            self.position += 1
            yield sample
        self.position = 0

    def state_dict(self):
        return {"position": (self.position, np.arange(3))}

    def load_state_dict(self, state):
        self.position = state["position"][0]


def any_dataset(rng):
    size, make, blocks = rng.randint(1, 24), any_sample(rng), rng.randint(1, 9)
    return rng.choice(
        [
            lambda: Made(size, make),
            lambda: Bulk(size, make),
            lambda: [make(i) for i in range(size)],
            lambda: data.Subset(Made(size + 2, make), range(1, size + 1)),
            lambda: data.ConcatDataset([Made(size, make), Made(blocks, make)]),
            lambda: data.TensorDataset(torch.arange(size * 200).view(size, -1), torch.ones(size)),
            lambda: Split(size, make, blocks),
            lambda: OwnIterator(size, make, blocks),
            lambda: Stateful(size, make, blocks),
            lambda: data.ChainDataset([Split(size, make, blocks), Split(blocks, make, 1)]),
            lambda: IterableWrapper(range(size)).sharding_filter(),
        ]
    )


def any_order(rng, dataset):
    """A function that gives the arguments which choose and group the samples."""
    grouping = {"batch_size": rng.randint(1, 5), "drop_last": rng.random() < 0.3}
    grouping = {"batch_size": None} if rng.random() < 0.15 else grouping
    if isinstance(dataset, data.IterableDataset):
        return lambda: grouping
    size, seed = len(dataset), rng.randrange(100)
    keys = [rng.randrange(size) for _ in range(rng.randint(1, 12))]

    def own():
        return torch.Generator().manual_seed(seed)

    sampler = rng.choice(
        [
            lambda: keys,
            lambda: np.array(keys),
            lambda: data.RandomSampler(dataset, generator=own()),
            lambda: data.RandomSampler(dataset, True, 40, generator=own()),
            lambda: data.SubsetRandomSampler(keys, generator=own()),
            lambda: data.WeightedRandomSampler(range(1, size + 1), 9, generator=own()),
            lambda: data.DistributedSampler(dataset, 3, 1, seed=seed),
        ]
    )
    return rng.choice(
        [
            lambda: grouping,
            lambda: {**grouping, "sampler": sampler()},
            lambda: {**grouping, "sampler": sampler()},
            lambda: {"batch_sampler": data.BatchSampler(sampler(), 3, seed % 2 == 0)},
            lambda: {"batch_sampler": [keys[:1], keys, keys[::-2]]},
        ]
    )


def torchs_batches(loader):
    batches = []
    for epoch in range(EPOCHS):
        for sampler in (loader.sampler, getattr(loader.batch_sampler, "sampler", None)):
            getattr(sampler, "set_epoch", int)(epoch)
        batches += loader
    return batches


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning", "ignore:This DataLoader will")
@pytest.mark.parametrize("seed", range(120))
def test_the_batches_are_torchs_whole_and_interrupted(seed):
    rng = random.Random(seed)
    make_dataset = any_dataset(rng)
    order = any_order(rng, make_dataset())
    options = {"num_workers": rng.choice([0, 0, 1, 2, 3])}
    if rng.random() < 0.3:
        options["collate_fn"] = rng.choice([lambda s: s, lambda s: {"n": len(repr(s)), "all": s}])
    if options["num_workers"]:
        options["prefetch_factor"] = rng.choice([None, 1, 4])
        options["multiprocessing_context"] = rng.choice([None, None, "fork"])
        if rng.random() < 0.4:
            options["persistent_workers"] = rng.random() < 0.5

    def make(kind=DataLoader):
        return kind(make_dataset(), **order(), **options)

    expected = torchs_batches(make(data.DataLoader))
    for stop in (None, rng.randint(1, len(expected) or 1)):
        assert_same(interrupted(make, stop, EPOCHS), expected)
    if not isinstance(make_dataset(), data.IterableDataset):
        assert len(make()) == len(make(data.DataLoader))


class Halving:
    def __init__(self):
        self.rows, self.tokens = np.full((4, 300), 8.0), [[i] for i in range(4)]

    def __len__(self):
        return 4

    def __getitem__(self, index):
        self.rows[index] /= 2
        self.tokens[index].append(0)
        return self.rows[index], len(self.tokens[index])


class SelfSeeding(data.IterableDataset):
    def __init__(self, seeds):
        self.seeds = seeds

    def __iter__(self):
        info = data.get_worker_info()
        if self.seeds:
            seed_all(0)
        for i in range(40):
            if (random.randrange(2) + np.random.randint(2) + torch.randint(2, ())) % 2 == info.id:
                yield i


def seed_all(_worker):
    random.seed(3), np.random.seed(3), torch.manual_seed(3)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize(
    ("dataset", "init"),
    [(Halving(), None), (SelfSeeding(True), None), (SelfSeeding(False), seed_all)],
)
def test_datasets_that_change_or_seed_themselves(dataset, init):
    def make(kind=DataLoader):
        return kind(dataset, 2, num_workers=2, worker_init_fn=init)

    assert_same(interrupted(make, 3, EPOCHS), torchs_batches(make(data.DataLoader)))


@pytest.mark.parametrize("persistent", [None, True])
def test_a_file_and_a_batch_size_that_change_between_epochs(tmp_path, pool, persistent):
    labels = np.memmap(tmp_path / "labels", np.int64, "w+", shape=(8,))
    loader = DataLoader(labels, workers=pool, persistent_workers=persistent)
    for epoch in (1, 2, 4):
        time.sleep(0.05)  # for workers that would run ahead
        labels[:] = epoch
        assert torch.cat(list(loader)).tolist() == [epoch] * 8
    loader.batch_sampler.batch_size = 4
    assert [len(batch) for batch in loader] == [4, 4]
