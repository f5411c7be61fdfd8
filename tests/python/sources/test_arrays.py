import gzip
import struct
from pathlib import Path

import numpy as np
import pytest
from harness.data_files import IDX_CODES, idx_bytes

from rankwise import ArrayDataset, ConfigError, DataError

FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")


def random_array(dtype, shape=(5, 3, 4), seed=0):
    return np.random.default_rng(seed).uniform(0, 120, shape).astype(dtype)


def assert_rows(path, array):
    rows = np.stack([row for (row,) in ArrayDataset(path)])
    assert rows.dtype == array.dtype.newbyteorder("=")
    assert rows.shape == array.shape
    np.testing.assert_array_equal(rows, array)


def npy_bytes(header, data=b""):
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header.encode() + data


@pytest.mark.parametrize(
    "code", ["b1", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"]
)
def test_npy_in_every_layout(tmp_path, code):
    for number, shape in enumerate([(5,), (5, 1), (5, 0), (4, 3, 2, 5)]):
        for byte_order, order in ["<C", ">C", "<F", ">F"]:
            array = np.array(random_array(byte_order + code, shape), order=order)
            path = tmp_path / f"{number}{byte_order}{order}.npy"
            np.save(path, array)
            assert_rows(path, array)


@pytest.mark.parametrize("version", [1, 2, 3])
def test_npy_versions(tmp_path, version):
    array = random_array("f4")
    with open(tmp_path / "a.npy", "wb") as file:
        np.lib.format.write_array(file, array, version=(version, 0))
    assert_rows(tmp_path / "a.npy", array)


def test_npy_header_from_another_writer(tmp_path):
    array = random_array("f8", (2, 3))
    header = '{"shape":(2L,3L,),"fortran_order":False,"descr":"<f8"}\n'
    (tmp_path / "a.npy").write_bytes(npy_bytes(header, array.tobytes()))
    assert_rows(tmp_path / "a.npy", array)


@pytest.mark.parametrize("dtype", IDX_CODES)
def test_idx_plain_and_gzipped(tmp_path, dtype):
    array = random_array(dtype)
    data = idx_bytes(array)
    (tmp_path / "plain").write_bytes(data)
    (tmp_path / "one.gz").write_bytes(gzip.compress(data))
    (tmp_path / "two.gz").write_bytes(gzip.compress(data[:20]) + gzip.compress(data[20:]))
    for name in ("plain", "one.gz", "two.gz"):
        assert_rows(tmp_path / name, array)


@pytest.mark.skipif(not FASHION_MNIST.exists(), reason="dataset-fashion-mnist is not installed")
def test_fashion_mnist():
    paths = [FASHION_MNIST / f"t10k-{kind}-ubyte.gz" for kind in ("images-idx3", "labels-idx1")]
    images, labels = (gzip.decompress(path.read_bytes()) for path in paths)
    dataset = ArrayDataset(*paths)
    assert len(dataset) == 10_000
    image, label = dataset[-1]
    assert image.shape == (28, 28)
    assert (image.tobytes(), label) == (images[-784:], labels[-1])


def test_named_arrays_over_many_files(tmp_path):
    x, y = random_array("f4", (9, 2)), np.arange(9)
    for number, part in enumerate(np.split(x, [4, 4])):
        np.save(tmp_path / f"x{number}.npy", part)
    np.save(tmp_path / "y.npy", y)
    dataset = ArrayDataset(y=tmp_path / "y.npy", x=tmp_path / "x*.npy")
    assert list(dataset[0]) == ["y", "x"]
    assert [(row["x"].tolist(), row["y"]) for row in dataset] == list(
        zip(x.tolist(), y, strict=True)
    )
    with pytest.raises(IndexError, match="no sample -10 in a dataset of 9"):
        dataset[-10]


def test_files_that_disagree(tmp_path):
    for name, dtype, shape in [("a", "f4", (3, 2)), ("b", "f4", (4, 3)), ("c", "i4", (3, 2))]:
        np.save(tmp_path / name, random_array(dtype, shape))
    with pytest.raises(DataError, match=r"b.npy: has 4 rows, but .*a.npy has 3"):
        ArrayDataset(tmp_path / "a.npy", tmp_path / "b.npy")
    with pytest.raises(DataError, match=r"b.npy: has float32 rows of shape \[3\], but .*a.npy"):
        ArrayDataset(tmp_path / "{a,b}.npy")
    with pytest.raises(DataError, match=r"c.npy: has int32 rows"):
        ArrayDataset(tmp_path / "{a,c}.npy")
    with pytest.raises(ConfigError, match="at least one array"):
        ArrayDataset()
    with pytest.raises(ConfigError, match="all by position or all by name"):
        ArrayDataset(tmp_path / "a.npy", y=tmp_path / "a.npy")


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros(2, [("a", "f4")]), "holds a structured array"),
        (np.array([None, 1]), r'has the dtype "\|O"'),
        (np.array(["ab"]), 'has the dtype "<U2"'),
        (np.zeros(2, np.complex64), 'has the dtype "<c8"'),
        (np.array(1.0), "holds a single value"),
    ],
)
def test_arrays_that_cannot_be_read(tmp_path, array, cause):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(DataError, match=f"a.npy: {cause}"):
        ArrayDataset(tmp_path / "a.npy")


HEADER = "{'descr': '<f4', 'fortran_order': False, 'shape': %s}"
GZIPPED = gzip.compress(idx_bytes(random_array("uint8")))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (npy_bytes(HEADER % "(2,)", bytes(7)), "is truncated"),
        (npy_bytes(HEADER % "(2,)", bytes(9)), "is too long"),
        (npy_bytes(HEADER % "(-1,)"), "has a malformed .npy header: expected a length"),
        (npy_bytes(HEADER % f"({2**32}, {2**32})"), "describes an array of more than"),
        (npy_bytes(HEADER % str((1,) * 33), bytes(4)), "has over 32 dimensions"),
        (npy_bytes("{'descr': '<f4', 'shape': (0,)}"), 'has no "fortran_order"'),
        (b"\x93NUMPY\4\0\0\0\0\0", "has .npy version 4"),
        (b"\x93NUMPY\2\0\1\0\x10\0", "has a header of 1048577 bytes; the limit is"),
        (b"PK\3\4", "is a zip archive"),
        (b"label,pixel1", "is neither a .npy file nor an IDX file"),
        (b"\0\0\x0a\1\0\0\0\0", "has the unknown IDX element type 0x0a"),
        (GZIPPED[:-1], "is truncated: its gzip stream does not end"),
        (GZIPPED[:-8] + bytes(4) + GZIPPED[-4:], "has a damaged gzip stream: incorrect data check"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damaged_files(tmp_path, data, cause):
    (tmp_path / "damaged").write_bytes(data)
    with pytest.raises(DataError, match=f"damaged: {cause}"):
        ArrayDataset(tmp_path / "damaged")


def test_row_counts_do_not_wrap_around(tmp_path):
    (tmp_path / "a.npy").write_bytes(npy_bytes(HEADER % f"({2**60}, 0)"))
    with pytest.raises(DataError, match=r"a\.npy: brings its array to more than 2\^62 rows"):
        ArrayDataset([tmp_path / "a.npy"] * 16)
