"""Files that are not what they are said to be, and dialects that are."""

import bz2
import gzip
import io
import lzma
import pickle
import struct
import subprocess
import sys
import tarfile

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
import safetensors.numpy
from harness.data_files import write_tar

from rankwise import ArrayDataset, DataError, TarDataset, TokenDataset

TOKENS = np.arange(1000, dtype=np.uint16)


def written_by(write):
    stream = io.BytesIO()
    write(stream)
    return stream.getvalue()


def arrow_stream(stream):
    table = pyarrow.table({"ids": TOKENS})
    with pyarrow.ipc.new_stream(stream, table.schema) as writer:
        writer.write(table)


FILES = {
    "gzip": gzip.compress(TOKENS.tobytes()),
    "xz": lzma.compress(TOKENS.tobytes()),
    "bzip2": bz2.compress(TOKENS.tobytes()),
    "zstd": pyarrow.compress(TOKENS.tobytes(), "zstd", asbytes=True),
    "npz": written_by(lambda stream: np.savez(stream, TOKENS)),
    "Parquet": written_by(lambda s: pyarrow.parquet.write_table(pyarrow.table({"a": TOKENS}), s)),
    "Arrow": written_by(arrow_stream),
    "safetensors": safetensors.numpy.save({"ids": TOKENS}),
    "pickle": pickle.dumps(TOKENS),
    "Git LFS": b"version https://git-lfs.github.com/spec/v1\nsize 200000000\n",
}


@pytest.mark.parametrize("name", FILES)
def test_a_known_format_is_named(tmp_path, name):
    (path := tmp_path / "data.bin").write_bytes(FILES[name])
    sources = [lambda path: TokenDataset(path, 4, "uint16"), TarDataset]
    for source in sources + [ArrayDataset] * (name != "gzip"):
        with pytest.raises(DataError, match=f"data.bin: is .*{name}.*; "):
            source(path)
    assert len(TokenDataset(path, 4, "uint8", format="raw")) == (len(FILES[name]) - 1) // 4


@pytest.mark.parametrize(
    "text", ["1 2 3 4 5 6 7\r\n", '{"text": "a"}\n' * 99, "日本語の文章。\n" * 50]
)
def test_text_is_refused_unless_its_bytes_are_the_tokens(tmp_path, text):
    (path := tmp_path / "corpus").write_bytes(text.encode())
    with pytest.raises(DataError, match="is text; tokenize it"):
        TokenDataset(path, 2, "uint16")
    assert TokenDataset(path, 2, "uint8")[0].tolist() == list(text.encode()[:3])


def test_random_tokens_are_never_taken_for_another_format(tmp_path):
    rng = np.random.default_rng(0)
    for trial in range(2000):
        tokens = rng.integers(0, 50_257, rng.integers(40, 400), np.uint16)
        tokens.tofile(path := tmp_path / str(trial))
        assert TokenDataset(path, 4, "uint16")[0].tolist() == tokens[:5].tolist()


@pytest.mark.parametrize(("byte", "kind"), [("b", "x"), ("B", "X")])
def test_the_tars_of_solaris_and_hp_ux(tmp_path, byte, kind):
    path = write_tar(tmp_path / "a.tar", [("é.txt", b"ok")], tarfile.PAX_FORMAT)
    archive = bytearray(path.read_bytes())
    archive[156], archive[300], archive[148:156] = ord(kind), 0xE9, b" " * 8
    archive[148:155] = b"%06o\0" % sum(struct.unpack_from(f"512{byte}", archive))
    path.write_bytes(archive)
    assert list(TarDataset(path)) == [{"__key__": "é", "txt": b"ok"}]


def test_a_tar_with_a_label_and_folder_listings(tmp_path):
    (tmp_path / "d").mkdir()
    (tmp_path / "d/a.txt").write_bytes(b"ok")
    subprocess.run(["tar", "cf", "a.tar", "--label=v1.0", "-G", "d"], cwd=tmp_path, check=True)
    assert list(TarDataset(tmp_path / "a.tar")) == [{"__key__": "d/a", "txt": b"ok"}]


def test_running_out_of_mappings_names_the_limit(tmp_path):
    with open("/proc/sys/vm/max_map_count") as file:
        if (limit := int(file.read())) > 300_000:
            pytest.skip(f"this machine allows {limit} mappings")
    TOKENS.tofile(tmp_path / "t.bin")
    code = (
        "import rankwise as r; [r.TokenDataset(['t.bin'] * 30000, 4, 'uint16') for _ in range(11)]"
    )
    result = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert "vm.max_map_count" in result.stderr
