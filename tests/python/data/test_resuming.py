"""Samplers, streams, changed files, looks, and loaders that nobody tracks."""

import json
import os
import random
import signal

import numpy as np
import pytest
import torch
from harness.datasets import Made, assert_same, interrupted, noisy
from torch.utils import data

import rankwise
from rankwise import ConfigError, DataError, DataLoader


def flat(batches):
    return [int(i) for batch in batches for i in batch]


class Drawing:
    def __init__(self):
        self.own = np.random.default_rng(1), random.Random(2)
        self.numpy, self.python = self.own

    def __iter__(self):
        for _ in range(30):
            yield (random.randrange(9) + np.random.randint(9) + self.python.randrange(9)) + int(
                self.numpy.integers(9)
            )


@pytest.mark.parametrize(
    "sampler",
    [
        lambda: data.RandomSampler(range(40)),
        lambda: data.RandomSampler(range(40), True, 100),
        lambda: data.WeightedRandomSampler([1] * 40, 30),
        Drawing,
    ],
)
def test_a_random_sampler_resumes_exactly_and_leaves_the_trainer_alone(sampler, workers, capfd):
    def make():
        random.seed(), np.random.seed(), torch.seed()
        return DataLoader(noisy(40), 4, sampler=sampler(), workers=workers, seed=3)

    whole = interrupted(make, None, 3)
    assert flat(b[0] for b in whole[:2]) != flat(b[0] for b in whole[len(whole) // 3 :][:2])
    for stop in (1, 5, len(whole) // 3, len(whole) - 2):
        assert_same(interrupted(make, stop, 3), whole)
    assert "begins again" not in capfd.readouterr().err
    loader, before = make(), torch.get_rng_state()
    list(loader)
    assert torch.equal(torch.get_rng_state(), before)


class Unrepeatable:
    def __iter__(self):
        return iter(random.SystemRandom().sample(range(40), 40))


@pytest.mark.parametrize("as_sampler", [False, True])
def test_an_order_that_does_not_repeat_begins_again(as_sampler, workers, capfd):
    def make():
        if as_sampler:
            return DataLoader(range(40), 4, sampler=Unrepeatable(), workers=workers)
        return DataLoader(Unrepeatable(), 4, workers=workers)

    rest = flat(interrupted(make, 3)[3:])
    assert sorted(rest) == sorted([*range(40)] * (1 if as_sampler or not workers else 2))
    assert "epoch 0 begins again after 12 samples" in capfd.readouterr().err


def test_a_stream_that_resumes_with_other_workers_begins_again(pool, capfd):
    first, second = DataLoader({*range(20)}, 4, workers=pool), DataLoader({*range(20)}, 4)
    next(iter(first))
    second.load_state_dict(first.state_dict())
    assert flat(second) == list(range(20))
    assert "read by 2 workers and resumes with 1" in capfd.readouterr().err


@pytest.mark.parametrize("shuffles", [False, True])
def test_a_stream_with_a_state_keeps_its_randomness(shuffles):
    class Stream:
        position = 0

        def __iter__(self):
            order = random.sample(range(12), 12) if shuffles else range(12)
            while self.position < 12:
                self.position += 1
                yield order[self.position - 1] + (0 if shuffles else random.random())

        def state_dict(self):
            return self.position

        def load_state_dict(self, position):
            self.position = position

    def make():
        return DataLoader(Stream(), 4, seed=1)

    for stop in (1, 2):
        assert_same(interrupted(make, stop), list(make()))


@pytest.mark.parametrize("tracks", [False, True])
def test_an_iterator_that_was_made_before_the_resume_follows_it(tmp_path, tracks):
    def run():
        loader, checkpoints = DataLoader(range(17), 2), rankwise.Checkpoints(tmp_path)
        batches = iter(loader)
        if tracks:
            checkpoints.track(loader)
        saved, batch = checkpoints.resume(), next(batches)
        with checkpoints.save(saved.step + 1 if saved else 1):
            return batch.tolist()

    assert [run() for _ in range(3)] == [[0, 1], [2, 3], [4, 5]]


def test_a_stream_that_uses_itself_up_is_whole_in_every_epoch():
    loader = DataLoader(iter([1, 2, 3]), 2, num_workers=1)
    assert [flat(loader) for _ in range(3)] == [[1, 2, 3]] * 3


@pytest.mark.parametrize("sizes", [(2, 4), (3, 2, 5), (4, 1, 3)])
def test_a_distributed_sampler_resumes_at_another_size(sizes):
    seen, state = [], None
    for replicas in sizes:
        start = state
        for rank in reversed(range(replicas)):
            sampler = data.DistributedSampler(range(97), replicas, rank)
            loader = DataLoader(range(97), 3, sampler=sampler)
            if start:
                loader.load_state_dict(start)
            batches = iter(loader)
            seen += flat(batches if replicas == sizes[-1] else [next(batches), next(batches)])
            state = loader.state_dict()
    assert set(seen) == set(range(97))
    assert len(seen) < 97 + sizes[-1]


@pytest.mark.parametrize("wrap", [lambda source: source, lambda s: data.Subset(s, range(20))])
def test_a_resume_in_mid_epoch_needs_the_same_files(tmp_path, wrap):
    def loader(names):
        return DataLoader(wrap(rankwise.ArrayDataset([tmp_path / f"{n}.npy" for n in names])), 5)

    for name, start in {"a": 0, "b": 10, "c": 20, "d": 10}.items():
        np.save(tmp_path / f"{name}.npy", np.arange(10) + start)
    first = loader("ab")
    batches = iter(first)
    next(batches)
    for names in ("ba", "ac"):
        with pytest.raises(ConfigError, match="other files, or over these in another order"):
            loader(names).load_state_dict(first.state_dict())
    loader("ad").load_state_dict(first.state_dict())
    list(batches)
    loader("ba").load_state_dict(first.state_dict())


@pytest.mark.parametrize("kind", ["native", "wrapped", "memmap"])
def test_a_new_worker_never_reads_a_file_that_was_replaced(tmp_path, kind):
    def write(value):
        np.full(2001, value, np.uint16).tofile(tmp_path / "new")
        os.rename(tmp_path / "new", tmp_path / "tokens.bin")

    write(1)
    source = rankwise.TokenDataset(tmp_path / "tokens.bin", 4, "uint16")
    mapped = np.memmap(tmp_path / "tokens.bin", np.uint16, "r")[:2000].reshape(-1, 4)
    dataset = {"native": source, "wrapped": Made(500, source.__getitem__), "memmap": mapped}[kind]
    loader = DataLoader(dataset, num_workers=1, prefetch_factor=1)
    batches = iter(loader)
    next(batches)
    write(2)
    os.kill(loader.worker_pids[0], signal.SIGKILL)
    if kind == "memmap":
        assert np.concatenate([*batches, *loader]).max() == 1
    else:
        with pytest.raises(DataError, match="replaced or changed after the trainer opened it"):
            list(batches)


@pytest.mark.parametrize("wrap", [lambda blend: blend, lambda blend: Made(20, blend.__getitem__)])
def test_later_epochs_take_the_rest_of_a_blends_large_source(tmp_path, workers, wrap):
    np.save(tmp_path / "small.npy", -np.arange(1, 11))
    np.save(tmp_path / "large.npy", np.arange(35))
    sources = [rankwise.ArrayDataset(tmp_path / name) for name in ("small.npy", "large.npy")]
    loader = DataLoader(wrap(rankwise.BlendedDataset(sources, [1, 1], 20)), 4, workers=workers)
    assert {int(i) for _ in range(4) for (batch,) in loader for i in batch} == set(range(-10, 35))


@pytest.mark.parametrize("looks", [1, 2])
@pytest.mark.parametrize("saved_samples", [None, 0, 8])
def test_a_look_before_the_documented_loop_costs_nothing(looks, saved_samples):
    def train(looks):
        loader = DataLoader(range(20), 4, True, seed=1)
        if saved_samples is not None:
            loader.load_state_dict({**loader.state_dict(), "epoch": 1, "samples": saved_samples})
        for _ in range(looks):
            next(iter(loader))
        return [flat(loader) for _ in range(loader.epoch, 3)], loader.epoch

    assert train(looks) == train(0)


def test_looks_alone_give_new_batches():
    loader = DataLoader(range(1000), 4, True)
    assert len({tuple(next(iter(loader))) for _ in range(10)}) == 10


UNTRACKED = """
    import json, os, random, rankwise
    class Masked:
        def __len__(self): return 6
        def __getitem__(self, index): return index + random.random()
    class Stream:
        def __iter__(self): return (random.random() for _ in range(99))
    rankwise.set_seed(0)
    train = rankwise.DataLoader(range(4), 1, True)
    unused, partial, whole = (rankwise.DataLoader(Masked(), 2) for _ in range(3))
    stream = rankwise.DataLoader(Stream(), 2)
    checkpoints = rankwise.Checkpoints(os.environ["FOLDER"])
    if os.environ["TRACK"]:
        checkpoints.track(train)
    step = saved.step if (saved := checkpoints.resume()) else 0
    side = iter(stream)
    for _ in range(train.epoch, 2):
        for batch in train:
            step += 1
            anew = rankwise.DataLoader(Masked(), 3)
            parts = [batch, next(iter(partial)), *whole, *anew, next(side)]
            print([part.tolist() for part in parts])
            with checkpoints.save(step):
                pass
            if step == int(os.environ["STOP"]):
                raise SystemExit
"""


@pytest.mark.parametrize("track", ["yes", ""])
def test_a_checkpoint_holds_every_live_loader(run_script, tmp_path, track):
    def run(name, stop):
        return run_script(UNTRACKED, FOLDER=str(tmp_path / name), STOP=str(stop), TRACK=track)

    whole = run("whole", 8)
    assert len({json.loads(line)[1][0] for line in whole.splitlines()}) == 8
    assert "".join(run("cut", stop) for stop in (2, 4, 5, 8)) == whole
