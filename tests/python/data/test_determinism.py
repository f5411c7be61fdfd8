"""The same samples whatever happens."""

import json
import os
import random
import signal

import numpy as np
import pytest
from harness.datasets import Made, epochs, first_time, noisy, rows

import rankwise
from rankwise import ConfigError, DataError, DataLoader


def test_randomness_depends_on_seed_epoch_and_index_alone(pool):
    def draws(batch_size, seed=0, **options):
        loader = DataLoader(noisy(20), batch_size, seed=seed, **options)
        return [sorted(row for batch in epochs(loader) for row in batch) for _ in range(2)]

    expected = draws(3)
    assert draws(7, shuffle=True, workers=pool) == expected
    assert draws(1, sampler=range(20), workers=pool) == expected
    assert draws(20) == expected
    values = [value for epoch in expected + draws(3, seed=1) for row in epoch for value in row[1:]]
    assert len(set(values)) == len(values)


def test_randomness_in_collate_fn_depends_on_the_batch(pool):
    def draws(workers):
        loader = DataLoader(
            range(6), 2, workers=workers, seed=0, collate_fn=lambda _: np.random.rand()
        )
        return [*loader, *loader]

    assert draws(pool) == draws(None)
    assert len(set(draws(None))) == 6


def test_order_and_randomness_never_change():
    loader = DataLoader(noisy(60_000), 1, shuffle=True, seed=42)
    loader.set_epoch(1)
    assert rows(next(iter(loader))) == [(50415, 0.2875773165040215, 0.14713577311472148)]


def test_the_trainers_generators_do_not_move(workers):
    def draws(action):
        random.seed(1), np.random.seed(1)
        random.gauss(0, 1), np.random.normal()  # each keeps a second value for later
        action()
        return random.gauss(0, 1), random.random(), np.random.normal(), np.random.rand()

    loader = DataLoader(noisy(8), 2, shuffle=True, workers=workers)
    assert draws(lambda: list(loader)) == draws(lambda: None)


def test_a_sample_inherits_nothing_from_the_one_before():
    dataset = Made(4, lambda i: (random.gauss(0, 1), np.random.normal()))
    assert epochs(DataLoader(dataset, 4, seed=0))[0][1:2] == epochs(DataLoader(dataset, seed=0))[1]


@pytest.mark.parametrize("drawing", [{37}, {0, 38}, {15, 16}, set(range(5, 40))])
def test_a_sample_that_draws_among_ones_that_do_not_gets_its_own_numbers(drawing):
    def make(i):
        if i not in drawing:
            return [0.0] * 3
        # A whole turn of the generator leaves its position where it was.
        return [random.gauss(0, 1), np.random.rand(312).sum(), np.random.normal() if i % 2 else 0]

    (together,) = DataLoader(Made(40, make), 40, seed=5)
    assert together.tolist() == list(DataLoader(Made(40, make), None, seed=5))


def test_a_sample_that_is_the_first_to_import_torch_finds_it_seeded(run_script):
    output = run_script("""
        import sys, rankwise
        class Lazy:
            def __iter__(self):
                import torch
                yield torch.rand(()).item(), torch.utils.data.get_worker_info() is not None
        in_worker = iter(rankwise.DataLoader(Lazy(), None, num_workers=1, seed=0))
        rankwise.set_seed(5)
        assert "torch" not in sys.modules
        (first,), (again,) = (rankwise.DataLoader(Lazy(), None, seed=0) for _ in range(2))
        assert first == again and list(in_worker) == [(first[0], True)]
        print(sys.modules["torch"].initial_seed() == rankwise.set_seed(5).init_seed)
    """)
    assert output == "True\n"


class Stream:
    """Each worker yields its share of range(size), and worker 0 yields some more."""

    def __init__(self, size, on_sample=lambda index: None):
        self.size, self.on_sample = size, on_sample

    def __iter__(self):
        info = rankwise.get_worker_info()
        worker, workers = (info.id, info.num_workers) if info else (0, 1)
        for index in [*range(worker, self.size, workers), *range(100, 105 if worker == 0 else 0)]:
            self.on_sample(index)
            yield index, np.random.rand()


@pytest.mark.parametrize(
    ("dataset", "options"),
    [
        (noisy(10), {"batch_size": 3, "shuffle": True}),
        (noisy(10), {"batch_size": 3, "shuffle": True, "drop_last": True}),
        (noisy(10), {"batch_size": 2, "sampler": [7, 1, 1, 4, 9]}),
        (noisy(10), {"batch_sampler": [[3], [1, 2, 8], [0, 5]]}),
        (Stream(6), {"batch_size": 2}),
    ],
    ids=["shuffled", "drop_last", "sampler", "batch_sampler", "iterable"],
)
def test_resuming_after_any_batch_continues_the_run(dataset, options, workers):
    loader = DataLoader(dataset, workers=workers, **options)
    run = [(rows(batch), json.dumps(loader.state_dict())) for _ in range(2) for batch in loader]
    for done, (_, state) in enumerate(run, start=1):
        resumed, rest = DataLoader(dataset, workers=workers, **options), []
        resumed.load_state_dict(json.loads(state))
        for epoch in range(resumed.epoch, 2):
            resumed.set_epoch(epoch)
            rest += epochs(resumed)
        assert rest == [batch for batch, _ in run[done:]]


def test_a_sampler_that_fails_to_start_costs_no_epoch():
    class Sampler:
        is_ready = False

        def __iter__(self):
            assert self.is_ready, "not yet"
            return iter(range(4))

    loader = DataLoader(range(4), 2, sampler=Sampler())
    with pytest.raises(AssertionError, match="not yet"):
        iter(loader)
    loader.sampler.is_ready = True
    next(iter(loader))
    assert loader.epoch == 0


def test_a_state_must_fit():
    state = DataLoader(range(10), seed=3).state_dict()
    with pytest.raises(ConfigError, match="dataset_size is 10, but this loader's is 11"):
        DataLoader(range(11), seed=3).load_state_dict(state)
    with pytest.raises(ConfigError, match="seed is 3, but this loader's is 4"):
        DataLoader(range(10), seed=4).load_state_dict(state)
    with pytest.raises(ConfigError, match="loader state"):
        DataLoader(range(10)).load_state_dict(None)
    loader = DataLoader(range(10), seed=3, batch_sampler=[[0, 1], [2, 3]])
    loader.load_state_dict({**state, "version": 1, "samples": 3})
    with pytest.raises(ConfigError, match="inside a batch"):
        list(loader)


def test_a_break_moves_on_and_an_older_iterator_says_that_it_has_ended(workers):
    expected = epochs(DataLoader(noisy(9), 3, shuffle=True, seed=0), 2)
    loader = DataLoader(noisy(9), 3, shuffle=True, seed=0, workers=workers)
    abandoned = iter(loader)
    assert rows(next(abandoned)) == expected[0]
    assert epochs(loader) == expected[3:]
    with pytest.raises(rankwise.Error, match="a newer iteration"):
        next(abandoned)


def test_a_sampler_may_give_any_keys(workers):
    table = Made(0, lambda key: (key, random.random()))
    loader = DataLoader(table, None, sampler=["a", (1, 2), -1, np.int64(5), "a"], workers=workers)
    samples = list(loader)
    assert [key for key, _ in samples] == ["a", (1, 2), -1, 5, "a"]
    assert (len(loader), len(set(samples))) == (5, 5)


def test_workers_take_turns_on_an_iterable_until_all_have_ended(pool):
    def indices(**options):
        loader = DataLoader(Stream(6), 2, workers=pool, **options)
        return [batch[0].tolist() for batch in loader]

    assert indices() == [[0, 2], [1, 3], [4, 100], [5], [101, 102], [103, 104]]
    assert indices(drop_last=True) == [[0, 2], [1, 3], [4, 100], [101, 102], [103, 104]]
    failing = Stream(6, lambda index: 1 / (index - 3))
    with pytest.raises(DataError, match=r"batch 0 of worker 1's iterator(.|\n)*ZeroDivisionError"):
        list(DataLoader(failing, 2, workers=pool))


def test_a_killed_workers_iterator_is_replayed(pool, tmp_path):
    def die_once(index):
        if index == 9 and first_time(tmp_path / "died"):
            os.kill(os.getpid(), signal.SIGKILL)

    expected = epochs(DataLoader(Stream(20), 2, workers=pool, seed=0), 2)
    assert epochs(DataLoader(Stream(20, die_once), 2, workers=pool, seed=0), 2) == expected
    assert (tmp_path / "died").exists()


RANK = """
    import json, os, random, numpy as np, rankwise
    random.seed(os.environ["RANK"])
    class Noisy:
        def __len__(self): return 21
        def __getitem__(self, index): return index, random.random(), np.random.rand()
    loader = rankwise.DataLoader(Noisy(), 4, shuffle=True, num_workers=int(os.environ["WORKERS"]))
    steps = [
        (np.transpose(batch)[: loader.valid].tolist(), len(batch[0]), loader.state_dict())
        for _ in range(2) for batch in loader
    ]
    print(json.dumps(steps))
"""


def test_replicas_partition_each_step_and_ranks_of_one_replica_agree(start_script):
    def start(rank, workers):
        places = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": 4, "LOCAL_WORLD_SIZE": 4}
        return start_script(
            RANK,
            **{name: str(value) for name, value in places.items()},
            MASTER_ADDR="127.0.0.1",
            MASTER_PORT="1",
            RANKWISE_SEED="7",
            RANKWISE_TOPOLOGY="pipeline=1,data=2,sharding=1,context=1,tensor=2",
            WORKERS=str(workers),
        )

    ranks = [start(0, 4), start(1, 0), start(2, 1)]
    first, same_replica, second = (json.loads(rank.communicate()[0]) for rank in ranks)
    assert first == same_replica
    assert [step[2] for step in first] == [step[2] for step in second]
    assert [[step[1] for step in rank[:3]] for rank in (first, second)] == [[4, 4, 3], [4, 4, 2]]
    steps = [[tuple(row) for row in a[0] + b[0]] for a, b in zip(first, second, strict=True)]
    assert steps == epochs(DataLoader(noisy(21), 8, shuffle=True, seed=7), 2)
    assert sorted(row[0] for step in steps[:3] for row in step) == list(range(21))
