import math
import pickle
import random
from collections import Counter

import pytest

from rankwise import BlendedDataset, ConfigError


class Labelled:
    def __init__(self, label, size):
        self.label, self.size = label, size

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        assert 0 <= index < self.size
        return self.label, index


def blend(sizes, weights, size=None):
    return BlendedDataset([Labelled(*pair) for pair in enumerate(sizes)], weights, size)


@pytest.mark.parametrize("seed", range(30))
def test_shares_hold_throughout_and_samples_are_used_evenly(seed):
    rng = random.Random(seed)
    sizes = [rng.randint(1, 200) for _ in range(rng.randint(1, 12))]
    weights = [rng.random() + 0.01] + [rng.choice([0, 1, rng.random()]) for _ in sizes[1:]]
    dataset = blend(sizes, weights, rng.choice([None, rng.randint(1, 600)]))
    for count, weight in zip(dataset.counts, weights, strict=True):
        assert abs(count - len(dataset) * weight / sum(weights)) < 1

    seen = [0] * len(sizes)
    for taken, (source, _) in enumerate(dataset, start=1):
        seen[source] += 1
        for count, total in zip(seen, dataset.counts, strict=True):
            assert abs(count - taken * total / len(dataset)) <= math.ceil(math.log2(len(sizes)))
    assert seen == dataset.counts

    uses = Counter(dataset)
    for source, size in enumerate(sizes):
        times = [uses[source, index] for index in range(size)]
        assert max(times) - min(times) <= 1


def test_the_order_is_fixed():
    dataset = blend([2, 100], [3, 1], 8)
    assert list(dataset) == [(1, 0), (0, 0), (0, 1), (0, 0), (1, 50), (0, 1), (0, 0), (0, 1)]
    assert list(pickle.loads(pickle.dumps(dataset))) == list(dataset)


def test_weights_in_proportion_to_sizes_give_every_sample_once():
    sizes = [7, 0, 13, 1]
    expected = [(source, index) for source, size in enumerate(sizes) for index in range(size)]
    assert sorted(blend(sizes, sizes)) == expected


def test_a_blend_too_large_for_any_table():
    dataset = blend([10**18, 10**18], [1e308, 1e308], 2 * 10**18)
    assert [dataset[-2], dataset[-1]] == [(1, 10**18 - 1), (0, 10**18 - 1)]


@pytest.mark.parametrize(
    ("sizes", "weights", "size", "message"),
    [
        ([], [], None, "needs 1 to 4096 sources, not 0"),
        ([1] * 4097, [1] * 4097, None, "needs 1 to 4096 sources, not 4097"),
        ([1, 1], [1], None, "2 sources has 1 weights"),
        ([1, 1], [1, -1], None, "weight 1 is -1"),
        ([1, 1], [math.nan, 1], None, "weight 0 is nan"),
        ([1, 1], [0, 0], None, "needs a weight above 0"),
        ([1, 0], [1, 1], None, "source 1 has the weight 1 but no samples"),
        ([1], [1], -5, "size must be at least 1, not -5"),
        ([2**62] * 4, [1] * 4, None, "the blend needs a size"),
    ],
)
def test_refusals(sizes, weights, size, message):
    with pytest.raises(ConfigError, match=message):
        blend(sizes, weights, size)
