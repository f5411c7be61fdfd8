"""The datasets that people bring, with torch's loader as the oracle."""

import io
import os
import signal

import datasets
import h5py
import litdata
import numpy as np
import pytest
import torch
import torchvision
import webdataset
from harness.data_files import write_tar
from harness.datasets import Made, assert_same, first_time, interrupted
from PIL import Image, ImageFile
from torch.utils import data

import rankwise
from rankwise.torch import DataLoader

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


@pytest.fixture(params=[0, 2])
def count(request):
    return request.param


def assert_as_torch(make_dataset, count, **options):
    dataset = make_dataset()
    getattr(dataset, "set_epoch", int)(0)
    expected = list(data.DataLoader(dataset, 4, num_workers=count))
    assert len(expected) > 3
    for stop in (None, 3):
        ours = interrupted(
            lambda: DataLoader(make_dataset(), 4, num_workers=count, **options), stop
        )
        assert_same(ours, expected)


def table(size=50):
    return datasets.Dataset.from_dict({"id": range(size), "ids": [[i, -i] for i in range(size)]})


def test_a_hugging_face_table(count, tmp_path):
    table().save_to_disk(tmp_path)
    assert_as_torch(lambda: datasets.load_from_disk(tmp_path).with_format("torch"), count)


@pytest.mark.parametrize("buffer", [0, 8])
def test_a_hugging_face_stream(count, buffer):
    def make():
        stream = table().to_iterable_dataset(num_shards=5).map(lambda row: {"twice": 2 * row["id"]})
        return stream.shuffle(seed=1, buffer_size=buffer) if buffer else stream

    assert_as_torch(make, count)


def test_a_hugging_face_stream_resumes_without_mapping_what_was_delivered():
    def make():
        return DataLoader(
            table(200).to_iterable_dataset().map(lambda r: mapped.append(r["id"]) or r), 10
        )

    mapped, first, second = [], make(), make()
    batches = iter(first)
    for _ in range(15):
        next(batches)
    second.load_state_dict(first.state_dict())
    mapped.clear()
    assert torch.cat([batch["id"] for batch in second]).tolist() == mapped == list(range(150, 200))
    assert len(list(second)) == 20


def test_a_hugging_face_stream_hears_of_the_epoch(pool):
    stream = table().to_iterable_dataset(num_shards=4).shuffle(seed=0, buffer_size=4)
    ours = DataLoader(stream, 5, workers=pool, persistent_workers=True)
    for epoch in range(3):
        stream.set_epoch(epoch)
        assert_same(list(ours), list(data.DataLoader(stream, 5, num_workers=2)))


def test_a_table_is_split_between_processes():
    state = rankwise.ProcessState()
    with state.split_between_processes({"rows": table(3), "column": table(3)["id"]}) as mine:
        assert (mine["rows"].to_dict(), mine["column"]) == (table(3).to_dict(), [0, 1, 2])


@pytest.fixture
def shards(tmp_path):
    def members(shard):
        return [(f"{i:03}.cls", b"%d" % i) for i in range(50 * shard, 50 * shard + 50)]

    return [str(write_tar(tmp_path / f"{shard}.tar", members(shard))) for shard in range(4)]


def test_webdataset(shards, count):
    def make():
        return webdataset.WebDataset(shards, shardshuffle=False).decode().to_tuple("__key__", "cls")

    assert_as_torch(make, count)


def test_a_shuffled_webdataset_skips_nothing_after_a_resume_or_a_kill(shards, tmp_path, capfd):
    def die_once(sample):
        if sample["cls"] == 140 and first_time(tmp_path / "died"):
            os.kill(os.getpid(), signal.SIGKILL)
        return sample["cls"]

    def make():
        stream = webdataset.WebDataset(shards, shardshuffle=False).shuffle(30).decode()
        return DataLoader(stream.compose(lambda samples: map(die_once, samples)), 5, num_workers=2)

    for batches in (lambda: list(make()), lambda: interrupted(make, 20)):
        assert set(torch.cat(batches()).tolist()) == set(range(200))
        assert "epoch 0 begins again" in capfd.readouterr().err


def test_litdata(tmp_path, count):
    cache = litdata.streaming.Cache(str(tmp_path), chunk_size=7)
    for i in range(40):
        cache[i] = {"id": i, "pixels": np.full(3, i)}
    cache.done()
    cache.merge()
    assert_as_torch(lambda: litdata.StreamingDataset(str(tmp_path), shuffle=True), count)


def jpeg(shade):
    stream = io.BytesIO()
    noise = np.random.default_rng(shade).integers(0, 255, (32, 32, 3), np.uint8)
    Image.fromarray(noise).save(stream, "JPEG")
    return stream.getvalue()


def test_an_image_folder_with_a_truncated_file(tmp_path, count, monkeypatch):
    for i in range(18):
        (tmp_path / "ab"[i % 2]).mkdir(exist_ok=True)
        (tmp_path / "ab"[i % 2] / f"{i}.jpg").write_bytes(jpeg(i)[: -100 if i == 5 else None])
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    transform = torchvision.transforms.ToTensor()
    assert_as_torch(lambda: torchvision.datasets.ImageFolder(tmp_path, transform), count)


def test_h5py(tmp_path):
    class Lazy:
        file = None

        def __len__(self):
            return 20

        def __getitem__(self, index):
            self.file = self.file or h5py.File(tmp_path / "rows.h5")
            return self.file["rows"][index]

    with h5py.File(tmp_path / "rows.h5", "w") as file:
        file["rows"] = np.arange(60).reshape(20, 3)
    assert_as_torch(Lazy, 2)
    with h5py.File(tmp_path / "rows.h5") as file:
        opened = Made(20, file["rows"].__getitem__)
        with pytest.raises(rankwise.ConfigError, match='multiprocessing_context="fork"'):
            iter(DataLoader(opened, num_workers=2))
        assert_as_torch(lambda: opened, 2, multiprocessing_context="fork")
