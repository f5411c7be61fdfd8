"""Worker processes."""

import sys

from rankwise import _core
from rankwise._data.arguments import whole_number

# Not the user's script, which therefore needs no main guard.
_PROGRAM = """\
import sys
sys.path[:] = sys.argv[2:]
from rankwise import _core
_core.become_loader_worker()
for name in sys.argv[1].split():
    try:
        __import__(name)
    except ImportError:
        pass  # tried again, and reported, when a dataset needs it
_core.serve_batches()
"""


class WorkerPool:
    """Worker processes that loaders can share, so that validation starts none of its own.

    They are new interpreters that see no GPU. They start now, with the present environment, and
    end when neither this object nor a loader refers to them, or with this process.
    """

    _preload: tuple[str, ...] = ()

    def __init__(self, num_workers: int) -> None:
        self._size = whole_number("num_workers", num_workers, 1, _core.MAX_LOADER_WORKERS)
        self._pool: _core.LoaderPool | None = None
        # A worker may import a module that makes a loader. Only using that loader is an error.
        if not _core.is_loader_worker():
            self._started()

    def __len__(self) -> int:
        return self._size

    @property
    def pids(self) -> list[int]:
        """A pid changes only when its worker died and was replaced."""
        return self._started().pids()

    def _started(self) -> _core.LoaderPool:
        if self._pool is None:
            arguments = [" ".join(self._preload), *map(str, sys.path)]
            # Unbuffered, because workers end by SIGKILL.
            options = ["-u", *["-O"] * sys.flags.optimize]
            command = [sys.executable, *options, "-c", _PROGRAM, *arguments]
            self._pool = _core.LoaderPool(self._size, command)
        return self._pool
