"""Cheap hashes that tell datasets of one length apart, without reading a sample. 0 is "unknown"."""

import os
import sys
from typing import Any

from rankwise import _core


def files_mark(dataset: Any, depth: int = 0) -> int:
    """Of the native sources in a dataset, also inside a Subset, a ConcatDataset or a blend."""
    members = getattr(dataset, "__dict__", {})
    if isinstance(native := members.get("_native"), _core.Dataset):
        return native.marks()[0]
    parts = members.get("datasets", members.get("_sources"))
    inner = parts if isinstance(parts, list) else [members.get("dataset")]
    marks = [files_mark(part, depth + 1) for part in inner if part is not None and depth < 8]
    return _core.hash_numbers(marks, 0) if any(marks) else 0


def selection_mark(dataset: Any) -> int:
    """Differs between ranks that have each taken their own part of some data.

    It leaves out arrays and floats, which ranks may well have drawn at random, as in a benchmark.
    """
    rows = dataset
    if _is_a(dataset, "torch.utils.data", "Subset"):
        rows = [int(dataset.indices[end]) for end in (0, -1) if len(dataset)]
    elif _is_a(dataset, "datasets", "Dataset"):
        rows = (
            (dataset.data if dataset._indices is None else dataset._indices).slice(0, 1).to_pylist()
        )
    if not (isinstance(rows, list | tuple | range) and rows):
        return files_mark(dataset)
    names = [_name_in(rows[0]), _name_in(rows[-1])]
    return _core.hash_bytes(repr(names).encode()) if names != [None, None] else 0


def _is_a(value: object, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _name_in(row: Any) -> Any:
    if isinstance(row, str | os.PathLike):
        return os.path.basename(row)  # each machine may keep its copy in another folder
    if isinstance(row, dict):
        return [
            _name_in(value) for key, value in row.items() if key == "indices" or type(value) is str
        ] or None
    if isinstance(row, list | tuple):
        return [_name_in(value) for value in row if isinstance(value, str | os.PathLike)] or None
    return row if type(row) is int else None
