"""Learns from the ranks what the preloaded packages import lazily, and imports it for later ranks.

An import cannot be undone, so each is first tried in a fork that is thrown away. Like preload.py,
this needs only the standard library of Python 3.8.
"""

from __future__ import annotations

import contextlib
import importlib
import importlib.machinery
import json
import math
import mmap
import os
import random
import select
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import preload_checks as checks

JOURNAL_BYTES = 4 << 20
# For all trials in a pod's life, and for those that a new attempt waits for.
TRIAL_SECONDS, AWAITED_TRIAL_SECONDS = 180.0, 15.0
# Functions that take seconds to answer, and keep their answer. Releases may lack them.
WARM_UPS = {
    "torch._inductor.codecache": "torch_key",
    "torch._inductor.cpu_vec_isa": "valid_vec_isa_list",
}


class Recorder:
    """In a rank, a finder that finds nothing. It writes to memory, which survives a SIGKILL."""

    def __init__(self, journal: mmap.mmap) -> None:
        self._journal, self._pid = journal, os.getpid()
        self._packages = set(filter(checks.is_library, list(sys.modules)))
        self._packages = {name for name in self._packages if not checks.is_users_own(name)}
        self._environment: dict[bytes, bytes] = dict(vars(os.environ)["_data"])
        self._path = set(sys.path)

    def find_spec(self, name: str, *_: object, **_named: object) -> None:
        package = name.partition(".")[0]
        if os.getpid() != self._pid:
            return
        if package not in self._packages and importing_package() not in self._packages:
            return
        if package not in getattr(sys, "stdlib_module_names", ()):
            self._packages.add(package)
        # Not through os.environ's methods, which another thread's change would upset.
        now = vars(os.environ)["_data"].copy()
        if now != self._environment:
            for variable, _value in now.items() ^ self._environment.items():
                value = now.get(variable)
                self._write(
                    "variable", os.fsdecode(variable), os.fsdecode(value) if value else None
                )
            self._environment = now
        for folder in set(sys.path) - self._path:
            self._path.add(folder)
            self._write("path", str(folder))
        self._write("import", name)

    def _write(self, *entry: str | None) -> None:
        with contextlib.suppress(ValueError):  # it is full
            self._journal.write(json.dumps(entry).encode() + b"\n")


def importing_package() -> str:
    frame: Any = sys._getframe(2)
    while frame.f_back and "importlib" in str(frame.f_globals.get("__name__")):
        frame = frame.f_back
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def shared_file(suffix: str = "") -> str | None:
    """The agent copies it to new pods, which run the same program in the same image."""
    folder, job = os.environ.get("RANKWISE_CACHE_DIR"), os.environ.get("RANKWISE_SET", "")
    name = job.replace("/", "-") + os.environ.get("RANKWISE_CODE_VERSION", "")
    is_shared = folder and "RANKWISE_MEMBER_PORT" in os.environ
    return f"{folder}/imports-{name}{suffix}" if is_shared else None


class Unfit(BaseException):
    """Not an Exception, which the module that is being imported might catch."""


class Learner:
    """In the preload interpreter. It calls `attend` often, which does that one's other work, and
    says whether a rank waits to be forked."""

    def __init__(self, attend: Callable[[], bool]) -> None:
        self._attend = attend
        self._journal: mmap.mmap | None = None
        self._length = 0
        self._seconds_left, self._awaited_since = TRIAL_SECONDS, math.inf
        self._rank_variables: set[str] = set()
        self._tried: set[str] = set()
        self._unfit: set[str] = set()
        self._learned: list[str] = []
        self._stored: tuple[str | None, int] = (None, 0)

    def before_fork(self, variables: dict[str, str]) -> mmap.mmap | None:
        """Returns a journal if this rank is to keep one."""
        self._rank_variables.update(variables)
        if variables.get("LOCAL_RANK") != "0":
            return None
        self.catch_up(at_once=True)
        self._journal, self._length = mmap.mmap(-1, JOURNAL_BYTES), 0
        return self._journal

    def catch_up(self, at_once: bool = False) -> None:
        """Otherwise it waits for a call that finds nothing new: the rank has done importing."""
        length = self._journal.find(b"\0", 0) if self._journal else 0
        if at_once or length == self._length:
            self._awaited_since = time.monotonic() if at_once else math.inf
            self._adopt()
            self._learn()
            self._store()
        self._length = length

    def _adopt(self) -> None:
        if (path := shared_file()) and os.path.exists(path):
            with open(path) as file:
                self._import([name for name in file.read().split() if name not in self._tried])

    def _learn(self) -> None:
        if self._journal is None or self._journal.tell() == self._journal.find(b"\0", 0):
            return
        self._journal.seek(self._journal.find(b"\0", 0) % JOURNAL_BYTES)
        entries = list(map(json.loads, self._journal[: self._journal.tell()].split(b"\n")[:-1]))
        names = [name for kind, name, *_ in entries if kind == "import"]
        while self._has_time() and any(map(self._is_new, names)):
            self._import(self._pass_trial(entries))

    def _store(self) -> None:
        path = shared_file()
        if path and self._learned and self._stored != (path, len(self._learned)):
            self._stored = (path, len(self._learned))
            with contextlib.suppress(OSError):
                with open(f"{path}.tmp", "w") as file:
                    file.write("\n".join(self._learned))
                os.replace(file.name, path)

    def _has_time(self) -> bool:
        if self._attend():
            self._awaited_since = min(self._awaited_since, time.monotonic())
        waited = time.monotonic() - self._awaited_since
        return self._seconds_left > 0 and waited < AWAITED_TRIAL_SECONDS

    def _is_new(self, name: str) -> bool:
        return name not in self._tried and name not in sys.modules

    def _import(self, names: list[str]) -> None:
        for name in names:
            self._tried.add(name)
            with contextlib.suppress(Exception), checks.fork_safe_gpu_checks():
                import_warm(name)
                self._learned.append(name)
            self._attend()

    def _pass_trial(self, entries: list[Any]) -> list[str]:
        """The new imports that are fit, up to the first that is not."""
        reader, writer = os.pipe()
        if (pid := os.fork()) == 0:
            try:
                with open(os.devnull, "w") as nothing:
                    os.dup2(nothing.fileno(), 1)
                    os.dup2(nothing.fileno(), 2)
                for line in Trial(self._rank_variables, self._unfit).run(entries, self._is_new):
                    os.write(writer, line.encode() + b"\n")
            finally:
                os._exit(0)
        os.close(writer)
        lines = [line.split() for line in self._read_all(reader).decode().splitlines()]
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
        if not any(verdict == "trying" for verdict, _ in lines):
            self._tried.update(name for kind, name, *_ in entries if kind == "import")
        self._tried.update(name for verdict, name in lines if verdict == "trying")
        self._unfit.update(name for verdict, name in lines if verdict == "unfit")
        return [name for verdict, name in lines if verdict == "fit"]

    def _read_all(self, reader: int) -> bytes:
        text, began = b"", time.monotonic()
        with open(reader, "rb", buffering=0) as pipe:
            while self._has_time() and not text.endswith(b"end -\n"):
                self._seconds_left -= time.monotonic() - began
                began = time.monotonic()
                if select.select([pipe], [], [], 0.01)[0]:
                    if not (more := pipe.read(1 << 16)):
                        break
                    text += more
        return text


def import_warm(name: str) -> None:
    importlib.import_module(name)
    for module, function in list(WARM_UPS.items()):
        if module in sys.modules:
            del WARM_UPS[module]
            getattr(sys.modules[module], function, lambda: None)()


class Trial:
    """In a fork: whether importing a module now does what importing it in the rank did."""

    def __init__(self, rank_variables: set[str], unfit: set[str]) -> None:
        self._rank_variables, self._unfit = rank_variables, unfit
        self._ranks_values: dict[str, str | None] = {}
        self._ranks_path: list[str] = []

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        is_shadowed = path is None and importlib.machinery.PathFinder.find_spec(
            name, self._ranks_path
        )
        if name in self._unfit or is_shadowed:
            raise Unfit

    def run(self, entries: list[Any], is_new: Callable[[str], bool]) -> Iterator[str]:
        sys.meta_path.insert(0, self)
        for kind, name, *value in entries:
            if kind == "variable":
                self._ranks_values[name] = value[0]
            elif kind == "path":
                self._ranks_path.append(name)
            elif is_new(name):
                yield f"trying {name}"
                modules, draws = set(sys.modules), generator_states()
                with checks.fork_safe_gpu_checks(), checks.Imports() as imports:
                    try:
                        importlib.import_module(name)
                    except Exception:
                        is_found = False
                    except BaseException:
                        break
                    else:
                        is_found = True
                added = set(sys.modules) - modules
                readers = self._readers(imports.reads, list(filter(is_native, added)))
                yield from (f"unfit {module}" for module in readers)
                has_drawn = draws != generator_states()[: len(draws)]
                if readers or has_drawn or not is_forkable(added):
                    yield f"unfit {name}"
                    break
                if is_found:
                    yield f"fit {name}"
        yield "end -"

    def _readers(self, reads: dict[str, tuple[str, str | None]], natives: list[str]) -> list[str]:
        """Modules that read a variable which is different in a rank."""
        differing = {n for n, v in self._ranks_values.items() if (os.environ.get(n) or None) != v}
        readers = natives if any(map(checks.is_read_natively, differing)) else []
        differing |= self._rank_variables
        return readers + [module for name, (module, _) in reads.items() if name in differing]


def is_native(name: str) -> bool:
    return str(getattr(sys.modules[name], "__file__", "")).endswith(".so")


def generator_states() -> list[object]:
    torch = sys.modules.get("torch")
    return [random.getstate(), *([torch.get_rng_state()[:64].tolist()] if torch else [])]


def is_forkable(added: set[str]) -> bool:
    with contextlib.suppress(ChildProcessError):
        os.waitpid(-1, os.WNOHANG)
        return False  # it has started a process
    return not (
        checks.cuda_has_started()
        or threading.active_count() > 1
        or checks.seeded_generator()
        or any(map(checks.is_users_own, added))
    )
