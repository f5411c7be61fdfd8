import gzip
import random
import subprocess
import tarfile

import pytest
from harness.data_files import patch, write_tar

from rankwise import DataError, TarDataset

FORMATS = {"ustar": tarfile.USTAR_FORMAT, "gnu": tarfile.GNU_FORMAT, "pax": tarfile.PAX_FORMAT}
SMALL = [("a.txt", b"one"), ("a.cls", b"1"), ("b.txt", b"two"), ("b.cls", b"2")]


def members_of(samples):
    return [
        (f"{sample['__key__']}.{extension}", data)
        for sample in samples
        for extension, data in sample.items()
        if extension != "__key__"
    ]


def special(name, kind):
    info = tarfile.TarInfo(name)
    info.type = kind
    return info


@pytest.mark.parametrize("format", FORMATS)
def test_shards_written_by_tarfile(tmp_path, format):
    rng = random.Random(0)
    keys = ["plain", "v1.2/dotted", "größe", "folder" * 20 + "/" + "long" * 15]
    if format != "ustar":
        keys.append("n" * 700)
    samples = [
        {"__key__": f"{key}{size}", "jpg": rng.randbytes(size), "seg.png": bytes(size), "cls": b"7"}
        for key in keys
        for size in (0, 1, 511, 512, 513, 20_000)
    ]
    write_tar(tmp_path / "shard-09.tar", members_of(samples[:7]), FORMATS[format])
    write_tar(tmp_path / "shard-10.tar", members_of(samples[7:]), FORMATS[format])
    assert list(TarDataset(tmp_path / "shard-{09..10}.tar")) == samples


@pytest.mark.parametrize("format", ["gnu", "posix", "v7"])
def test_a_shard_written_by_tar(tmp_path, format):
    (tmp_path / "data").mkdir()
    for name, data in SMALL:
        (tmp_path / "data" / name).write_bytes(data)
    command = ["tar", f"--format={format}", "--sort=name", "-cf", "a.tar", "data"]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert list(TarDataset(tmp_path / "a.tar")) == [
        {"__key__": "data/a", "txt": b"one", "cls": b"1"},
        {"__key__": "data/b", "txt": b"two", "cls": b"2"},
    ]


@pytest.mark.parametrize("format", ["gnu", "pax"])
def test_samples_after_a_member_of_8_gib(tmp_path, format):
    big = tarfile.TarInfo("big.bin")
    big.size = 2**33
    header = big.tobuf(FORMATS[format])
    (tmp_path / "a.tar").write_bytes(header)
    patch(tmp_path / "a.tar", len(header) + big.size, write_tar(tmp_path / "b", SMALL).read_bytes())
    dataset = TarDataset(tmp_path / "a.tar")
    assert len(dataset) == 3
    assert dataset[2] == {"__key__": "b", "txt": b"two", "cls": b"2"}


def test_what_makes_a_sample(tmp_path):
    members = [
        ("__meta__/info.json", b"{}"),
        ("a.JPG", b"1"),
        special("folder.d", tarfile.DIRTYPE),
        ("README", b""),
        ("._a.jpg", b""),
        ("a.cls", b"2"),
        ("b.jpg", b"3"),
        ("a.cls", b"4"),
        ("a.jpg", b"5"),
    ]
    assert list(TarDataset(write_tar(tmp_path / "a.tar", members))) == [
        {"__key__": "a", "jpg": b"1", "cls": b"2"},
        {"__key__": "b", "jpg": b"3"},
        {"__key__": "a", "cls": b"4", "jpg": b"5"},
    ]


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ([("a.jpg", b""), ("b.jpg", b""), ("a.cls", b"")], "is not grouped by key.*--sort=name"),
        ([("a.txt", b""), ("a.TXT", b"")], 'has "txt" twice in the sample "a"'),
        ([special("a.txt", tarfile.SYMTYPE)], 'holds "a.txt", which is a link'),
        ([("n" * 2**20 + ".txt", b"")], "has an extension header of over 1048576 bytes"),
        ([("README", b"")], "holds no sample"),
        ([(f"a.{n}", b"") for n in range(1025)], "has over 1024 members"),
    ],
)
def test_members_that_cannot_be_read(tmp_path, members, cause):
    with pytest.raises(DataError, match=f"a.tar: {cause}"):
        TarDataset(write_tar(tmp_path / "a.tar", members))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: data[:514], 'is truncated: "a.txt" has 2 of its 3 bytes'),
        (lambda data: data[:2048], "is truncated: .* no end-of-archive marker"),
        (lambda data: data[:1024] + b"x" + data[1025:], "has a damaged tar header at byte 1024"),
        (lambda data: data[:2048] + bytes(512) + data[2560:], "has data after the end-of-archive"),
        (lambda data: data + data, "has data after the end-of-archive marker at byte 4096"),
        (gzip.compress, "is compressed"),
        (lambda data: b"<html>" * 100, "is not a tar file"),
    ],
)
def test_damaged_shards(tmp_path, damage, cause):
    path = write_tar(tmp_path / "a.tar", SMALL)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(DataError, match=f"a.tar: {cause}"):
        TarDataset(path)
