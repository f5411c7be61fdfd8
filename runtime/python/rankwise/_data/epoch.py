"""The iterator of one epoch."""

from typing import TYPE_CHECKING, Any

from rankwise._core import DataError, Error, LoaderLoop
from rankwise._data.feeds import StartOver

if TYPE_CHECKING:
    from rankwise._data.loader import DataLoader

IN_USE = "this loader is in use by another thread"
_MAX_STARTS = 4


class Epoch:
    """Not a generator, which an exception would end."""

    def __init__(self, loader: "DataLoader", loop: LoaderLoop) -> None:
        self._loader = loader
        self._loop: LoaderLoop | None = loop
        self._iteration = loader._iteration
        self._number = loader._starts
        self._delivered = 0
        self._starts = 1
        self._has_ended = False

    def __iter__(self) -> "Epoch":
        return self

    def __len__(self) -> int:
        return len(self._loader)

    def __next__(self) -> Any:
        loader = self._loader
        if not loader._lock.acquire(False):
            raise Error(IN_USE)
        try:
            if self._iteration != loader._iteration:
                self._catch_up()
            delivery = self._take()
            self._delivered += 1
            if self._delivered == 2:
                loader._note_pass()
            self._has_ended = not loader._cursor.iterating
            if delivery is None:
                self._loop = None
                raise StopIteration
            arrays, loader.valid = delivery
            return loader._line.read(arrays)
        except DataError as error:
            raise error from loader._line.take_cause()
        finally:
            loader._lock.release()

    def _take(self) -> Any:
        while True:
            try:
                return self._loader._feed.next()
            except StartOver:
                self._starts += 1
                self._loader._start_over()
            if self._starts > _MAX_STARTS:
                raise Error(f"this epoch has begun {self._starts} times: its workers keep dying")

    def _catch_up(self) -> None:
        loader = self._loader
        if self._has_ended:
            raise StopIteration
        # Lightning sets the epoch, and scripts resume, only after making the iterator.
        if self._delivered or loader._starts != self._number:
            raise Error(
                "a newer iteration, set_epoch, load_state_dict or resume has ended this one"
            )
        self._loop = loader._start()
        self._iteration = loader._iteration
