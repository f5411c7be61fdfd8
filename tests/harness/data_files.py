"""Writers of the data formats, made from their descriptions and independent of the readers."""

import io
import struct
import tarfile

import numpy as np

MEGATRON_CODES = {"uint8": 1, "int8": 2, "int16": 3, "int32": 4, "int64": 5, "uint16": 8}
IDX_CODES = {"uint8": 8, "int8": 9, "int16": 11, "int32": 12, "float32": 13, "float64": 14}


def write_llmc(path, tokens):
    header = np.zeros(256, np.int32)
    header[:2] = {"uint16": (20240520, 1), "uint32": (20240801, 7)}[tokens.dtype.name]
    header[2] = len(tokens)
    path.write_bytes(header.tobytes() + tokens.tobytes())
    return path


def megatron_index(dtype, lengths, offsets=None):
    """One document for each sequence."""
    dtype, lengths = np.dtype(dtype), np.asarray(lengths, np.int64)
    if offsets is None:
        offsets = (np.cumsum(lengths) - lengths) * dtype.itemsize
    count = len(lengths)
    return (
        b"MMIDIDX\0\0"
        + struct.pack("<QBQQ", 1, MEGATRON_CODES[dtype.name], count, count + 1)
        + lengths.astype(np.int32).tobytes()
        + np.asarray(offsets, np.int64).tobytes()
        + np.arange(count + 1, dtype=np.int64).tobytes()
    )


def write_megatron(prefix, tokens):
    lengths = [len(part) for part in np.array_split(tokens, 7)]
    prefix.with_suffix(".idx").write_bytes(megatron_index(tokens.dtype, lengths))
    tokens.tofile(prefix.with_suffix(".bin"))
    return prefix


def idx_bytes(array):
    header = struct.pack(
        f">HBB{array.ndim}I", 0, IDX_CODES[array.dtype.name], array.ndim, *array.shape
    )
    return header + array.astype(array.dtype.newbyteorder(">")).tobytes()


def write_tar(path, members, format=tarfile.PAX_FORMAT):
    """`members` is pairs of a name and bytes, or TarInfo objects for other kinds of member."""
    with tarfile.open(path, "w", format=format) as archive:
        for member in members:
            if isinstance(member, tarfile.TarInfo):
                archive.addfile(member)
            else:
                info = tarfile.TarInfo(member[0])
                info.size = len(member[1])
                archive.addfile(info, io.BytesIO(member[1]))
    return path


def patch(path, offset, data):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)
