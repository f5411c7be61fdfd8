import json
import pickle
import random
import subprocess
import sys

import numpy as np
import pytest
import torch

import rankwise

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
TOPOLOGY = rankwise.Topology(world_size=8, tensor=2, pipeline=2)


def draw(device="cpu"):
    # Gaussians, because `random` and NumPy keep every second one in their state.
    return random.gauss(0, 1), np.random.randn(), torch.randn(1, device=device).item()


def draws_from(host_seed, framework_seed, device="cpu", count=1):
    """What the libraries give when seeded by hand. It overwrites their state."""
    random.seed(host_seed)
    np.random.seed(host_seed)
    torch.manual_seed(framework_seed)
    return [draw(device) for _ in range(count)]


def run_python(code, *arguments):
    return subprocess.check_output([sys.executable, "-c", code, *arguments], text=True)


def test_topology():
    assert (TOPOLOGY.data, TOPOLOGY.tensor, TOPOLOGY.replicas) == (2, 2, 2)
    assert TOPOLOGY.group(5, "tensor") == [4, 5]
    assert TOPOLOGY.groups("data", "tensor") == [[0, 1, 2, 3], [4, 5, 6, 7]]
    assert TOPOLOGY.rank_at(**TOPOLOGY.coordinates(6)) == 6
    assert {pickle.loads(pickle.dumps(TOPOLOGY))} == {TOPOLOGY}
    order = ["tensor", "data", "pipeline", "sharding", "context"]
    assert rankwise.Topology(4, tensor=2, order=order).group(0, "tensor") == [0, 2]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: rankwise.Topology(8, tensor=3), "not a multiple of tensor 3"),
        (lambda: TOPOLOGY.group(0, "model"), "got 'model'"),
        (lambda: rankwise.derive_seeds(1, TOPOLOGY, 8), "from 0 to 7, got 8"),
        (lambda: rankwise.set_seed(-1), "from 0 to 4294967295, got -1"),
        (lambda: rankwise.set_seed(2**32), "from 0 to 4294967295"),
        (lambda: rankwise.set_seed(1, scheme="jax"), "hash, paddle or megatron"),
        (lambda: rankwise.rng_state("local").__enter__(), "local_seed, random_seed"),
        (lambda: rankwise.add_rng_stream("local_seed", 1), "already"),
        (lambda: rankwise.load_rng_state_dict({}), "not a generator state"),
    ],
)
def test_bad_input_is_named_and_moves_nothing(call, cause):
    rankwise.set_seed(1)
    before = rankwise.rng_state_dict()
    with pytest.raises(rankwise.ConfigError, match=cause):
        call()
    assert rankwise.rng_state_dict() == before


@pytest.mark.parametrize("device", DEVICES)
def test_seeding_takes_two_steps_and_can_be_repeated(device):
    seeds = rankwise.derive_seeds(np.int64(42), TOPOLOGY, 7)
    building = draws_from(seeds.init_seed, seeds.init_seed, device)
    training = draws_from(seeds.random_seed, seeds.global_seed, device, count=2)
    for _ in range(2):
        assert rankwise.set_seed(42, topology=TOPOLOGY, rank=7) == seeds
        assert [draw(device)] == building
        for expected in training:
            rankwise.seed_per_rank()
            assert draw(device) == expected


@pytest.mark.parametrize(
    ("scheme", "host", "framework", "local"),
    [("paddle", 142, 48, 57), ("megatron", 142, 142, 2861)],
)
def test_other_schemes_do_it_all_in_set_seed(scheme, host, framework, local):
    expected, in_region = draws_from(host, framework, count=2), draws_from(local, local)
    rankwise.set_seed(42, scheme=scheme, topology=TOPOLOGY, rank=7)
    assert draw() == expected[0]
    rankwise.seed_per_rank()
    with rankwise.rng_state("local_seed"):
        assert [draw()] == in_region
    assert draw() == expected[1]


@pytest.mark.parametrize("device", DEVICES)
def test_streams_keep_their_place_through_nesting_and_errors(device):
    seeds = rankwise.set_seed(5)
    outer, local, mine = (draws_from(s, s, device, 3) for s in (seeds[0], seeds.local_seed, 77))
    rankwise.set_seed(5)
    rankwise.add_rng_stream("experts", 77)
    for step in range(3):
        assert draw(device) == outer[step]
        with pytest.raises(rankwise.ConfigError, match="inside rng_state"), rankwise.rng_state():
            with rankwise.rng_state("experts"):
                assert draw(device) == mine[step]
            assert draw(device) == local[step]
            rankwise.set_seed(6)


RESUME_THEN_IMPORT = """
import json, random, sys, rankwise
rankwise.set_seed(1)
rankwise.load_rng_state_dict(json.load(open(sys.argv[1])))
assert "torch" not in sys.modules and "numpy" not in sys.modules
import numpy as np, torch
draw = lambda: (random.gauss(0, 1), np.random.randn(), torch.randn(1, device=sys.argv[2]).item())
first = draw()
with rankwise.rng_state():
    print(json.dumps([first, draw()]))
"""


@pytest.mark.parametrize("device", DEVICES)
def test_saved_state_resumes_in_a_process_that_imports_late(device, tmp_path):
    def step():
        first = draw(device)
        with rankwise.rng_state():
            return [list(first), list(draw(device))]

    rankwise.set_seed(3)
    rankwise.seed_per_rank()
    step()
    saved = tmp_path / "rng.json"
    saved.write_text(json.dumps(rankwise.rng_state_dict()))
    expected = step()
    assert json.loads(run_python(RESUME_THEN_IMPORT, saved, device)) == expected

    rankwise.load_rng_state_dict(json.loads(saved.read_text()))
    damaged = json.loads(saved.read_text())
    damaged["python"]["local_seed"]["torch"] = "00"
    with pytest.raises(rankwise.ConfigError, match="cannot be used"):
        rankwise.load_rng_state_dict(damaged)
    assert step() == expected


def test_a_state_of_version_1_is_still_read():
    mersenne = list(range(624))
    numpy = {"bit_generator": "MT19937", "state": {"key": mersenne, "pos": 0}}
    place = {
        "random": json.dumps([3, [*mersenne, 0], 0.5]),
        "numpy": json.dumps({**numpy, "has_gauss": 1, "gauss": 0.25}),
        "torch": 7,
        "torch.cuda": None,
    }
    stored = {"version": 1, "default": {"seed": 0, "stream": 0, "position": 0}, "streams": {}}
    from_torch = draws_from(0, 7)[0][2]
    rankwise.load_rng_state_dict({**stored, "python": {"": place}})
    assert draw() == (0.5, 0.25, from_torch)


def test_a_library_imported_after_set_seed_is_seeded(monkeypatch):
    monkeypatch.setenv("RANKWISE_SEED", "9")
    code = "import rankwise; rankwise.set_seed(); import numpy; print(numpy.random.rand())"
    init_seed = rankwise.derive_seeds(9, rankwise.Topology(), 0).init_seed
    assert float(run_python(code)) == np.random.RandomState(init_seed).rand()


@pytest.mark.gpu
def test_seeding_reaches_cuda_without_starting_it():
    code = """
import rankwise, torch
rankwise.set_seed(4)
with rankwise.rng_state():
    rankwise_started_cuda = torch.cuda.is_initialized()
    inside = torch.randn(1, device="cuda").item()
print(rankwise_started_cuda, inside, torch.randn(1, device="cuda").item())
"""
    seeds = rankwise.derive_seeds(4, rankwise.Topology(), 0)
    inside, outside = (draws_from(0, s, "cuda")[0][2] for s in (seeds.local_seed, seeds.init_seed))
    assert run_python(code).split() == ["False", str(inside), str(outside)]


def test_a_resize_derives_new_numbers_for_each_rank():
    rankwise.set_seed(3)
    rankwise.seed_per_rank()
    saved = rankwise.rng_state_dict()
    at_start = draw()

    def first_draw(rank):
        rankwise.set_seed(3, topology=rankwise.Topology(2), rank=rank)
        rankwise.reseed_after_resize(saved, step=100)
        return draw()

    assert first_draw(1) == first_draw(1)
    assert len({*at_start, *first_draw(0), *first_draw(1)}) == 9
