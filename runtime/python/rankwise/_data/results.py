"""Takes a batch from a worker to the trainer.

Its buffers are arrays of the slot. The last two arrays are the numbers of those, and the pickle.
"""

import array
import io
import pickle
from typing import Any

import cloudpickle

from rankwise import _core
from rankwise._data.shipping import shipped_class
from rankwise._data.tensors import reduce_tensor

_SHARED_BYTES = 256


class _BatchPickler(cloudpickle.Pickler):  # type: ignore[misc]
    classes: dict[type, int] | None
    """Those that travelled as code, or None in a fork of the trainer."""

    def reducer_override(self, value: Any) -> Any:
        if self.classes and isinstance(value, type) and value in self.classes:
            return shipped_class, (self.classes[value],)
        if self.classes is None and isinstance(value, type) and "<" not in value.__qualname__:
            return NotImplemented  # by name, even from the script
        reduced = reduce_tensor(value)
        return super().reducer_override(value) if reduced is NotImplemented else reduced


def write_batch(batch: object, job: _core.LoaderJob, classes: dict[type, int] | None) -> None:
    numbers = array.array("Q")

    def keep_in_band(buffer: pickle.PickleBuffer) -> bool:
        data = buffer.raw()
        if data.nbytes < _SHARED_BYTES:
            return True
        numbers.append(job.store(data))
        return False

    stream = io.BytesIO()
    pickler = _BatchPickler(stream, protocol=5, buffer_callback=keep_in_band)
    pickler.classes = classes
    pickler.dump(batch)
    job.store(numbers)
    job.store(stream.getbuffer())


def read_batch(arrays: list[Any]) -> Any:
    numbers = arrays[-2].view("Q").tolist()
    return pickle.loads(arrays[-1], buffers=[arrays[number] for number in numbers])
