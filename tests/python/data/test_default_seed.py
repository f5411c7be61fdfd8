"""The seed of a loader that is given none, and ranks that must agree on it."""

import json

import pytest
from harness.in_rank import raises
from harness.ranks import run_ranks

import rankwise
from rankwise import DataLoader


def order(**options):
    return next(iter(DataLoader(range(50), 50, True, **options))).tolist()


def test_it_follows_set_seed_and_each_loader_has_its_own():
    def three(seed):
        rankwise.set_seed(seed)
        return [tuple(order()) for _ in range(3)]

    assert three(1) == three(1)
    assert list(three(1)[0]) == order(seed=1)
    assert len({*three(1), *three(2)}) == 6


def test_a_loader_takes_the_seed_of_a_state_unless_it_was_given_one():
    first, second = DataLoader(range(9), 3, True, seed=77), DataLoader(range(9), 3, True)
    second.load_state_dict(first.state_dict())
    assert [b.tolist() for b in second] == [b.tolist() for b in first]


@pytest.mark.parametrize(
    ("job_seed", "expected"), [({}, [0, 3, 3, 4, 9]), ({"RANKWISE_SEED": "8"}, [8, 9])]
)
def test_what_it_follows_without_set_seed(run_script, job_seed, expected):
    source = """
        import rankwise
        def seed(): return rankwise.DataLoader(range(5)).state_dict()["seed"]
        seeds = [seed()]
        import torch
        for number in (3, 3, 4):
            torch.manual_seed(number)
            seeds += [seed(), seed()]
        late = rankwise.DataLoader(range(5))
        rankwise.set_seed(9)
        print([number for number in [*seeds, late.state_dict()["seed"]] if number < 10])
    """
    assert json.loads(run_script(source, **job_seed)) == expected


def read_after_extras(state, folder, extra):
    import rankwise

    rankwise.set_seed(4)
    passes = []
    for _ in range(2):
        if state.is_main_process and not passes:
            other = rankwise.DataLoader(range(40), 4, True, shard=extra != "whole")
            len(other) if extra == "unused" else next(iter(other)) if extra == "look" else list(
                other
            )
        loader = rankwise.DataLoader(range(40), 4, True)
        if state.is_main_process and extra == "look":
            next(iter(loader))
        mine = [int(i) for batch in loader for i in batch]
        passes.append([i for part in state.all_gather(mine) for i in part])
    return passes


@pytest.mark.parametrize("extra", ["unused", "look", "whole"])
def test_ranks_agree_although_one_uses_an_extra_loader(tmp_path, extra):
    first, second = run_ranks(read_after_extras, tmp_path, 2, extra)[0]
    assert sorted(first) == sorted(second) == list(range(40))
    assert first != second


@pytest.mark.parametrize("collective", ["wait_for_everyone", "should_stop", "all_gather"])
def test_ranks_that_cannot_agree_are_told(tmp_path, collective):
    def read(state, folder, collective):
        import rankwise

        def meet():
            getattr(state, collective)(*[0] * (collective == "all_gather"))

        if state.is_main_process:
            list(rankwise.DataLoader(range(30), 4))
        with raises(rankwise.ConfigError, "rank 1 has not read its own", "shard=False"):
            meet()
        list(rankwise.DataLoader([f"{i}.jpg" for i in range(24)][state.rank :: 2], 4))
        with raises(rankwise.ConfigError, "different datasets of 12 samples"):
            meet()
        rankwise.set_seed(state.rank)
        list(rankwise.DataLoader(range(10), 4, True))
        with raises(rankwise.ConfigError, "seed 0, and rank 1 epoch 0 of seed 1"):
            meet()
        meet()
        return True

    assert run_ranks(read, tmp_path, 2, collective) == [True, True]


def test_ranks_that_only_torch_knows_of(run_script, tmp_path):
    source = f"""
        import os, torch, torch.distributed as dist, rankwise, rankwise.torch
        from rankwise._data import replicas
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        rank = int(os.fork() == 0)
        dist.init_process_group("gloo", "file://{tmp_path}/store", rank=rank, world_size=2)
        def gathered(value):
            dist.all_gather_object(values := [None, None], value)
            return values
        def outcome(loader):
            try:
                return torch.cat(list(loader)).tolist()
            except rankwise.ConfigError as error:
                return str(error)
        class Stream(torch.utils.data.IterableDataset):
            def __iter__(self): return iter(range(dist.get_rank(), 6, dist.get_world_size()))

        torch.manual_seed(rank)
        parts = gathered(outcome(rankwise.torch.DataLoader(range(16), 4, True)))
        assert sorted(parts[0] + parts[1]) == list(range(16))
        parts = gathered(outcome(rankwise.torch.DataLoader(Stream(), 2, num_workers=1)))
        assert parts == [[0, 2, 4], [1, 3, 5]]
        parts = gathered(outcome(rankwise.torch.DataLoader(range(20), 4, True, seed=rank)))
        assert "their slices overlap" in str(parts)
        own_part = torch.utils.data.Subset(range(24), range(rank, 24, 2))
        assert "different datasets" in str(gathered(outcome(rankwise.torch.DataLoader(own_part))))
        if rank == 0:
            replicas._read_alone.clear()
            replicas.PATIENCE_SECONDS = 0
            alone = rankwise.torch.DataLoader(range(30), 4)
            outcome(alone)
            print(outcome(alone))
        dist.barrier()
        os._exit(0) if rank else os.wait()
    """
    assert "give shard=False" in run_script(source)


def test_an_evaluation_counts_each_sample_once_and_steps_keep_their_size(tmp_path):
    def read(state, folder):
        import rankwise

        loader = rankwise.DataLoader(range(50), 2, global_batch_size=12)
        with raises(rankwise.ConfigError, "16, which is no multiple of batch_size 2 x 3 replicas"):
            rankwise.DataLoader(range(50), 2, global_batch_size=16)
        whole_steps = len(rankwise.DataLoader(range(50), 2, global_batch_size=12, drop_last=True))
        plain = [int(i) for batch in rankwise.DataLoader(range(29), 8) for i in batch]
        real = [batch[: loader.valid].tolist() for batch in loader]
        return plain, real, [len(loader), loader.accumulation, whole_steps]

    ranks = run_ranks(read, tmp_path, 3)
    assert sorted(i for plain, _, _ in ranks for i in plain) == list(range(29))
    assert [sizes for _, _, sizes in ranks] == [[10, 2, 8]] * 3
    for step in range(5):
        samples = [i for _, real, _ in ranks for batch in real[2 * step :][:2] for i in batch]
        assert sorted(samples) == list(range(50))[12 * step :][:12]
