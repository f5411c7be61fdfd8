"""rankwise.torch.DataLoader, beside torch's own."""

import collections
import inspect
import itertools
import os
import threading
import time

import numpy as np
import pytest
import torch
from harness.datasets import Made, assert_same
from torch.utils import data

import rankwise
from rankwise.torch import DataLoader

Pair = collections.namedtuple("Pair", "left right")


def varied(i):
    return {
        "tensors": (torch.full((30, 20), i, dtype=torch.bfloat16).T, torch.tensor(i % 2 == 0)),
        "arrays": Pair(np.full(200, i, np.float32), np.int16(i)),
        "plain": [i, i / 2, str(i), bytes([i])],
        "empty": torch.zeros(0, 3),
    }


def test_it_takes_torchs_arguments_in_torchs_order():
    theirs = list(inspect.signature(data.DataLoader).parameters)
    assert list(inspect.signature(DataLoader).parameters)[: len(theirs)] == theirs
    assert not issubclass(DataLoader, data.DataLoader)


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 3},
        {"batch_size": 3, "drop_last": True, "collate_fn": data.default_collate},
        {"batch_size": None},
        {"batch_size": 2, "sampler": data.DistributedSampler(range(7), 2, 1)},
        {"batch_sampler": data.BatchSampler([5, 1, 3], 2, False)},
        {"batch_size": 2, "collate_fn": lambda samples: data.default_collate(samples)["tensors"]},
    ],
)
def test_batches_equal_torchs(workers, options):
    dataset = data.Subset(Made(9, varied), range(2, 9))
    ours, theirs = (
        DataLoader(dataset, workers=workers, **options),
        data.DataLoader(dataset, **options),
    )
    assert (len(ours), ours.batch_size) == (len(theirs), theirs.batch_size)
    assert_same(list(ours), list(theirs))


def test_unusual_tensors_arrive_whole(pool):
    def collate(_):
        grid = torch.arange(2400.0).reshape(2, 3, 20, 20)
        return [
            grid.contiguous(memory_format=torch.channels_last),
            grid[1, :, ::2],
            grid[1].flatten().unfold(0, 100, 3),
            grid[0, 0, 0].expand(50, 20),
            torch.complex(grid, grid).conj(),
            grid.to_sparse(),
            torch.nn.Parameter(grid),
        ]

    (batch,) = DataLoader([0], workers=pool, collate_fn=collate)
    assert_same(batch, collate(None))
    assert batch[0].is_contiguous(memory_format=torch.channels_last)
    (ragged,) = DataLoader(Made(2, torch.ones), 2, workers=pool)
    assert_same(ragged, [torch.ones(0), torch.ones(1)])


def test_tensors_are_shared_and_nothing_goes_through_dev_shm(pool):
    def collate(samples):
        batch = data.default_collate(samples)[0]
        with open("/proc/self/maps") as maps:
            return batch, "/dev/shm/torch" in maps.read(), table.untyped_storage().resizable()

    table = torch.arange(10_000).reshape(2, -1)
    loader = DataLoader(data.TensorDataset(table), 2, workers=pool, collate_fn=collate)
    assert_same(list(loader), [(table, False, False)])


def test_torchs_randomness_is_per_sample_and_the_trainers_does_not_move(pool):
    def draws(batch_size, workers):
        dataset = data.Subset(Made(7, lambda i: torch.rand(())), range(1, 7))
        loader = DataLoader(dataset, batch_size, workers=workers, seed=0)
        return torch.cat([*loader, *loader]).tolist()

    before = torch.get_rng_state()
    assert draws(2, None) == draws(3, pool)
    assert len(set(draws(2, None))) == 12
    assert torch.equal(torch.get_rng_state(), before)


def test_a_generator_gives_the_seed():
    ours = DataLoader(range(9), 9, True, generator=torch.Generator().manual_seed(5))
    assert_same(list(ours), list(DataLoader(range(9), 9, True, seed=5)))
    generator = torch.Generator().manual_seed(5)
    anew = [next(iter(DataLoader(range(9), 9, True, generator=generator))) for _ in range(3)]
    assert len({tuple(order.tolist()) for order in anew}) == 3


def test_set_epoch_reaches_the_sampler():
    sampler = data.DistributedSampler(range(20), 2, 0)
    loader = DataLoader(range(20), 10, sampler=sampler)
    loader.set_epoch(3)
    assert sampler.epoch == 3
    assert next(iter(loader)).tolist() == list(sampler)


def test_torchs_get_worker_info_splits_an_iterable(pool):
    class Split(data.IterableDataset):
        def __iter__(self):
            info = data.get_worker_info()
            assert info.dataset is self and torch.get_num_threads() == 1
            return iter(range(info.id, 5, info.num_workers))

    assert [b.tolist() for b in DataLoader(Split(), 2, workers=pool)] == [[0, 2], [1, 3], [4]]


def test_native_sources_give_tensors_and_tensors_give_arrays(workers, tmp_path):
    x = np.arange(6, dtype=np.float32).reshape(3, 2)
    np.save(tmp_path / "x.npy", x)
    native = DataLoader(rankwise.ArrayDataset(tmp_path / "x.npy"), 3, workers=workers)
    assert_same(list(native), [[torch.from_numpy(x)]])
    ((batch,),) = rankwise.DataLoader(data.TensorDataset(torch.tensor(x)), 3, workers=workers)
    assert type(batch) is np.ndarray and batch.tolist() == x.tolist()


def test_a_native_source_that_is_made_iterable_is_iterated(tmp_path):
    class Backwards(rankwise.TokenDataset, data.IterableDataset):
        def __iter__(self):
            return iter([self[1], self[0]])

    np.arange(3, dtype=np.uint16).tofile(tmp_path / "tokens.bin")
    (batch,) = DataLoader(Backwards(tmp_path / "tokens.bin", 1, "uint16"), 2)
    assert batch.tolist() == [[1, 2], [0, 1]]


def test_pin_memory_without_a_gpu_warns(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.warns(UserWarning, match="nothing is pinned"):
        assert_same(list(DataLoader(range(2), 2, pin_memory=True)), [torch.arange(2)])


def test_pinning_ahead_never_gives_a_stale_batch(monkeypatch, pool):
    def pin(batch):
        threads.add(threading.current_thread())
        return batch.clone()

    threads = set()
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.cuda, "set_device", lambda device: None)
    monkeypatch.setattr("rankwise.torch._pinning.pin_memory", pin)
    pinned = DataLoader(range(40), 4, True, pin_memory=True, workers=pool, seed=0)
    plain = DataLoader(range(40), 4, True, seed=0)
    for stop in itertools.cycle([3, 10, 1]):
        assert_same(*(list(itertools.islice(loader, stop)) for loader in (pinned, plain)))
        if len(threads) == 2 and plain.epoch > 20:
            break


@pytest.mark.gpu
def test_pinned_batches_survive_copies_that_do_not_block(workers):
    dataset = Made(64, lambda i: {"x": torch.full((1 << 18,), i), "name": str(i)})
    loader = DataLoader(dataset, 4, pin_memory=True, workers=workers)
    for stop in (3, None, None):
        on_gpu = []
        for batch in loader:
            assert batch["x"].is_pinned() and batch["name"][0] == str(4 * len(on_gpu))
            torch.cuda._sleep(10_000_000)
            on_gpu.append(batch["x"].cuda(non_blocking=True))
            time.sleep(0.002)  # lets the workers get ahead
            if len(on_gpu) == stop:
                break
        rows = torch.cat(on_gpu).cpu()
        assert torch.equal(rows, torch.arange(len(rows))[:, None].expand_as(rows))


@pytest.mark.gpu
def test_workers_see_no_gpu_while_the_trainer_holds_one():
    def probe(_=None):
        files = [os.path.realpath(entry) for entry in os.scandir("/proc/self/fd")]
        return any("/dev/nvidia" in file for file in files), torch.cuda.is_available()

    held = torch.ones(1, device="cuda")
    assert probe() == (True, True)
    loader = DataLoader([0], num_workers=1, collate_fn=probe, prefetch_factor=1)
    assert list(loader) == [(False, False)]
    with pytest.raises(rankwise.ConfigError, match="a tensor is on cuda"):
        iter(DataLoader(data.TensorDataset(held), num_workers=1))
