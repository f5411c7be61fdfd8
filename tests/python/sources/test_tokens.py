import os
import pickle
import struct

import numpy as np
import pytest
from harness.data_files import megatron_index, patch, write_llmc, write_megatron

from rankwise import ConfigError, DataError, TokenDataset


def random_tokens(dtype, count=1000, seed=0):
    """Covers the whole range of the type that int64 holds."""
    limits = np.iinfo(dtype)
    high = min(limits.max, 2**63 - 1)
    return np.random.default_rng(seed).integers(limits.min, high, count).astype(dtype)


def assert_windows(dataset, streams, seq_len, stride=None):
    expected = [
        tokens[start : start + seq_len + 1].tolist()
        for tokens in streams
        for start in range(0, len(tokens) - seq_len, stride or seq_len)
    ]
    assert len(dataset) == len(expected)
    assert dataset[0].dtype == np.int64
    assert [window.tolist() for window in dataset] == expected


@pytest.mark.parametrize("dtype", ["uint16", np.uint32])
@pytest.mark.parametrize(
    ("seq_len", "stride"), [(1, None), (31, None), (100, 7), (70, 200), (999, None)]
)
def test_raw(tmp_path, dtype, seq_len, stride):
    tokens = random_tokens(dtype)
    tokens.tofile(tmp_path / "a.bin")
    dataset = TokenDataset(tmp_path / "a.bin", seq_len, dtype, stride=stride)
    assert_windows(dataset, [tokens], seq_len, stride)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("code", ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8"])
def test_npy(tmp_path, order, code):
    tokens = random_tokens(order + code)
    np.save(tmp_path / "a.npy", tokens)
    assert_windows(TokenDataset(tmp_path / "a.npy", 70), [tokens], 70)


@pytest.mark.parametrize("dtype", ["uint16", "uint32"])
def test_llmc(tmp_path, dtype):
    tokens = random_tokens(dtype)
    path = write_llmc(tmp_path / "a.bin", tokens)
    assert_windows(TokenDataset(path, 70), [tokens], 70)
    assert_windows(TokenDataset(path, 70, dtype), [tokens], 70)
    assert_windows(TokenDataset(path, 70, dtype, format="raw"), [np.fromfile(path, dtype)], 70)


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16", "uint16", "int32", "int64"])
@pytest.mark.parametrize("name", ["text", "text.bin", "text.idx", "text*"])
def test_megatron_by_any_of_its_names(tmp_path, dtype, name):
    tokens = random_tokens(dtype)
    write_megatron(tmp_path / "text", tokens)
    assert_windows(TokenDataset(tmp_path / name, 70), [tokens], 70)


def test_many_files_in_a_fixed_order(tmp_path):
    streams = [random_tokens("uint16", n, seed=n) for n in (100, 5, 11, 64)]
    for number, tokens in enumerate(streams, start=8):
        tokens.tofile(tmp_path / f"part-{number:02}.bin")
    for pattern in ("part-*.bin", "part-{08..11}.bin", "part-{0[89],1?}.bin"):
        assert_windows(TokenDataset(tmp_path / pattern, 10, "uint16"), streams, 10)
    backwards = sorted(tmp_path.iterdir(), reverse=True)
    assert_windows(TokenDataset(backwards, 10, "uint16"), streams[::-1], 10)


def test_a_copy_reads_the_same_files_from_anywhere(tmp_path, monkeypatch):
    folder = tmp_path / "odd [name] {1,2}"
    folder.mkdir()
    tokens = random_tokens("uint16")
    tokens.tofile(folder / "b.bin")
    monkeypatch.chdir(folder)
    pickled = pickle.dumps(TokenDataset("*.bin", 70, "uint16"))
    tokens.tofile(folder / "a.bin")
    monkeypatch.chdir("/")
    assert_windows(pickle.loads(pickled), [tokens], 70)


@pytest.mark.parametrize("with_index", [False, True])
def test_a_file_over_4_gib(tmp_path, with_index):
    count, path = 2**32 + 2049, tmp_path / "big.bin"
    last = random_tokens("uint16", 2049)
    path.touch()
    patch(path, 2 * (count - 2049), last.tobytes())
    if with_index:
        (tmp_path / "big.idx").write_bytes(megatron_index("uint16", [2**30] * 4 + [2049]))
    dataset = TokenDataset(path, 2048, "uint16")
    assert len(dataset) == 2**21 + 1
    assert dataset[-1].tolist() == last.tolist()
    assert not dataset[0].any()


@pytest.mark.parametrize(
    ("lengths", "offsets", "cause"),
    [
        ([10, 10], [0, -20], "a.idx: gives sequence 1 the negative offset -20"),
        ([30, -10], [0, 60], "a.idx: gives sequence 1 the negative length -10"),
        ([10, 10], [0, 2**40], "a.idx: puts sequence 1 at byte 1099511627776"),
        ([10, 11], None, "a.bin: is truncated: it has 40 bytes, but should have 42"),
        ([10, 9], None, "a.bin: is too long"),
    ],
)
def test_inconsistent_megatron_index(tmp_path, lengths, offsets, cause):
    random_tokens("uint16", 20).tofile(tmp_path / "a.bin")
    (tmp_path / "a.idx").write_bytes(megatron_index("uint16", lengths, offsets))
    with pytest.raises(DataError, match=cause):
        TokenDataset(tmp_path / "a", 4)


@pytest.mark.parametrize(
    ("name", "offset", "data", "cause"),
    [
        ("llmc.bin", 4, struct.pack("<i", 2), "has llm.c version 2"),
        ("llmc.bin", 8, struct.pack("<i", -1), "has the negative token count -1"),
        ("llmc.bin", 8, struct.pack("<i", 1001), "is truncated"),
        ("text.idx", 0, b"X", "does not start with Megatron's magic"),
        ("text.idx", 9, b"\2", "has Megatron index version 2"),
        ("text.idx", 17, b"\11", "has the unknown dtype code 9"),
        ("text.idx", 18, struct.pack("<Q", 2**62), "is truncated"),
        ("text.idx", 34 + 12 * 7 + 8, struct.pack("<q", 8), "starts document 1 at sequence 8"),
    ],
)
def test_damaged_header(tmp_path, name, offset, data, cause):
    write_llmc(tmp_path / "llmc.bin", random_tokens("uint16"))
    write_megatron(tmp_path / "text", random_tokens("uint16"))
    patch(tmp_path / name, offset, data)
    with pytest.raises(DataError, match=f"{name}: {cause}"):
        TokenDataset(tmp_path / name, 4)


@pytest.mark.parametrize(
    ("name", "options", "error", "message"),
    [
        ("raw.bin", {"dtype": None}, ConfigError, "raw.bin: has no header, so it needs a dtype"),
        ("raw.bin", {"dtype": "uint32"}, DataError, "raw.bin: is truncated or is not uint32"),
        ("raw.bin", {"dtype": "float32"}, ConfigError, "dtype must be an integer type"),
        ("raw.bin", {"dtype": ">u2"}, ConfigError, 'unknown dtype ">u2"'),
        ("raw.bin", {"dtype": "unit16"}, ConfigError, "unit16"),
        ("raw.bin", {"seq_len": 0}, ConfigError, "seq_len must be from 1 to"),
        ("raw.bin", {"stride": -1}, ConfigError, "stride must be from 1 to"),
        ("raw.bin", {"seq_len": 11}, DataError, "raw.bin: has 11 tokens, and no file has the 12"),
        ("raw.bin", {"format": "llmc"}, ConfigError, "one of auto, raw, llm.c, npy, megatron"),
        ("raw.bin", {"format": "megatron"}, DataError, "raw.idx: cannot be opened"),
        ("raw.idx", {}, DataError, "raw.idx: does not exist"),
        ("int32.npy", {}, DataError, "int32.npy: holds int32, but dtype is uint16"),
        ("floats.npy", {"dtype": None}, DataError, "holds float64, but tokens are integers"),
        ("rows.npy", {}, DataError, "rows.npy: has 2 dimensions"),
        ("huge.npy", {"dtype": None}, DataError, "huge.npy: has a token that int64 cannot hold"),
        ("missing.bin", {}, DataError, "missing.bin: cannot be opened: No such file"),
        ("missing*", {}, DataError, r"missing\*: no file matches"),
        ("{raw,missing}.bin", {}, DataError, "missing.bin: cannot be opened"),
        ("{0..99999}.bin", {}, ConfigError, "at most 32768 files"),
        ("{a{1,2},b}.bin", {}, ConfigError, "braces cannot be nested"),
        pytest.param("n" * 4096, {}, ConfigError, "must have 1 to 4096 bytes", id="long path"),
        ("empty.bin", {}, DataError, "empty.bin: is empty"),
        ("pipe", {}, DataError, "pipe: is not a regular file"),
        (".", {}, DataError, "is not a regular file"),
    ],
)
def test_refusals(tmp_path, name, options, error, message):
    random_tokens("uint16", 11).tofile(tmp_path / "raw.bin")
    np.save(tmp_path / "int32.npy", random_tokens("int32"))
    np.save(tmp_path / "floats.npy", np.zeros(10))
    np.save(tmp_path / "rows.npy", np.zeros((10, 10), np.uint16))
    np.save(tmp_path / "huge.npy", np.full(10, 2**63, np.uint64))
    (tmp_path / "empty.bin").touch()
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(error, match=message):
        TokenDataset(tmp_path / name, **{"seq_len": 4, "dtype": "uint16", **options})[0]
