import os

import numpy as np
import pytest
from harness.data_files import write_llmc, write_tar

from rankwise import (
    ArrayDataset,
    BlendedDataset,
    DataError,
    DataLoader,
    TarDataset,
    TokenDataset,
    WorkerPool,
)


@pytest.fixture(scope="module")
def pool():
    return WorkerPool(2)


@pytest.fixture(params=["no workers", "workers"])
def batches(request, pool):
    options = {"workers": pool} if request.param == "workers" else {}
    return lambda dataset, **more: list(DataLoader(dataset, batch_size=4, **options, **more))


def tokens_from(path, first, count=101):
    np.arange(first, first + count, dtype=np.uint16).tofile(path)
    return TokenDataset(path, 10, "uint16")


def test_tokens(tmp_path, batches):
    dataset = tokens_from(tmp_path / "a.bin", 0)
    delivered = batches(dataset)
    assert [batch.shape for batch in delivered] == [(4, 11), (4, 11), (2, 11)]
    np.testing.assert_array_equal(np.concatenate(delivered), list(dataset))


def test_a_samplers_keys_mean_what_they_mean_to_the_source(tmp_path, batches):
    dataset = tokens_from(tmp_path / "a.bin", 0)
    keys = [-1, 2, np.int64(-10)]
    np.testing.assert_array_equal(batches(dataset, sampler=keys)[0], [dataset[k] for k in keys])
    for key, expected in [(-11, "sample -11 is outside a dataset of 10"), ("a", "got 'a'")]:
        with pytest.raises(DataError, match=expected):
            batches(dataset, sampler=[key])


def test_arrays(tmp_path, batches):
    x, y = np.arange(24.0).reshape(4, 3, 2), np.arange(4)
    np.save(tmp_path / "x", x)
    np.save(tmp_path / "y", y)
    np.testing.assert_equal(batches(ArrayDataset(tmp_path / "x.npy", tmp_path / "y.npy")), [(x, y)])
    np.testing.assert_equal(batches(ArrayDataset(x=tmp_path / "x.npy")), [{"x": x}])


def test_tar(tmp_path, batches):
    members = [("a.txt", b"long text"), ("a.cls", b"1"), ("bb.cls", b"2"), ("bb.txt", b"")]
    dataset = TarDataset(write_tar(tmp_path / "a.tar", members))
    expected = [{"__key__": ["a", "bb"], "txt": [b"long text", b""], "cls": [b"1", b"2"]}]
    assert batches(dataset) == expected
    assert batches(BlendedDataset([dataset], [1])) == expected

    uneven = TarDataset(write_tar(tmp_path / "b.tar", members[1:]))
    with pytest.raises(DataError, match=r'b.tar: the sample "a" has no "txt"'):
        batches(uneven)
    assert batches(uneven, collate_fn=list) == [list(uneven)]


def test_nested_blend(tmp_path, batches):
    a, b, c = (tokens_from(tmp_path / f"{first}.bin", first) for first in (0, 1000, 2000))
    dataset = BlendedDataset([BlendedDataset([a, b], [1, 3]), c], [2, 1], size=30)
    windows = np.concatenate(batches(dataset))
    np.testing.assert_array_equal(windows, list(dataset))
    assert np.bincount(windows[:, 0] // 1000).tolist() == [5, 15, 10]


def test_a_subclass_in_a_blend_keeps_its_changes(tmp_path, batches):
    class Shifted(TokenDataset):
        def __getitem__(self, index):
            return super().__getitem__(index) + 1

    plain = tokens_from(tmp_path / "a.bin", 0)
    dataset = BlendedDataset([Shifted(tmp_path / "a.bin", 10, "uint16")], [1])
    np.testing.assert_array_equal(np.concatenate(batches(dataset)), np.stack(list(plain)) + 1)


def test_workers_survive_a_truncated_file(tmp_path, pool):
    path = write_llmc(tmp_path / "a.bin", np.arange(60_000, dtype=np.uint16))
    loader = DataLoader(TokenDataset(path, 10), batch_size=4, workers=pool)
    remaining = iter(loader)
    for _ in range(200):
        next(remaining)
    pids = loader.worker_pids
    os.truncate(path, 100)
    # A worker that starts late finds it so when it opens the file.
    with pytest.raises(DataError, match=r"a.bin: (was|is) truncated"):
        list(remaining)
    assert loader.worker_pids == pids
