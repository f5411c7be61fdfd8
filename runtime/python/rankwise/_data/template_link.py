"""The trainer's side of rankwise._template."""

import atexit
import contextlib
import json
import marshal
import os
import socket
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence

from rankwise import _core
from rankwise._core import DataError, Error
from rankwise._template import FORK, IMPORT, NUMBER

# Not the user's script, which therefore needs no main guard. A rank that is told to stop still
# needs workers until it has saved.
_PROGRAM = """\
import signal, sys
for number in (signal.SIGINT, signal.SIGTERM):
    signal.signal(number, lambda *_: None)
sys.path[:] = sys.argv[1:]
from rankwise._template import serve
serve()
"""

_links: dict[str, "_Link"] = {}


def worker_environment() -> dict[str, str]:
    return {**os.environ, **_core.loader_worker_variables()}


def begin_imports(modules: Iterable[str]) -> None:
    """Does not wait for them."""
    with contextlib.suppress(OSError), _file_of(_request(modules)) as request:
        socket.send_fds(_link().requests, [IMPORT], [request], socket.MSG_DONTWAIT)


def fork_worker(modules: Iterable[str], ends: Sequence[int]) -> tuple[int, int]:
    """The pid and the reaper of StartedWorker."""
    ending = ""
    for _ in range(2):  # the template may have been killed since its last use
        link, (ours, theirs) = _link(), socket.socketpair()
        with ours, contextlib.suppress(ConnectionError):
            with theirs, _file_of(_request(modules)) as request:
                socket.send_fds(link.requests, [FORK], [request, theirs.fileno(), 0, 1, 2, *ends])
            ours.setblocking(True)  # whatever socket.setdefaulttimeout says
            if answer := ours.recv(NUMBER.size):
                with contextlib.suppress(OSError):  # a spare then imports when it is needed
                    link.describe_to_spares(modules)
                return NUMBER.unpack(answer)[0], ours.detach()
        _links.pop(sys.executable, None)
        ending = link.end()
    raise DataError(f"cannot start a worker: the process that workers fork from {ending}")


def _request(modules: Iterable[str]) -> object:
    return worker_environment(), list(map(str, sys.path)), os.getcwd(), list(modules)


@contextlib.contextmanager
def _file_of(value: object) -> Iterator[int]:
    with open(_core.make_shared_memory(), "w+b") as file:
        file.write(marshal.dumps(value))  # type: ignore[arg-type]
        file.seek(0)
        yield file.fileno()


def _link() -> "_Link":
    if sys.executable not in _links:
        _links[sys.executable] = _Link()
    return _links[sys.executable]


class _Link:
    """To the template of the agent's preloaded interpreter, or else to one of this process."""

    def __init__(self) -> None:
        # Unbuffered, because workers end by SIGKILL.
        options = ["-u", *["-O"] * sys.flags.optimize]
        command = [sys.executable, *options, "-c", _PROGRAM, *map(str, sys.path)]
        self._process: subprocess.Popen[bytes] | None = None
        self._owner = os.getpid()
        self._described: object = None
        self._name, self._command = f"loader template of {sys.executable}", command
        helpers: tuple[bytes, bytes, str | None] = getattr(
            sys, "rankwise_helpers", (b"", b"", None)
        )
        address, secret, self._for_spares = helpers
        self.requests = self._ask_for(command, address, secret) if address else self._start(command)
        self.requests.setblocking(True)

    def describe_to_spares(self, modules: Iterable[str]) -> None:
        if not self._for_spares:
            return
        description = [self._name, self._command, _core.loader_worker_variables(), list(modules)]
        if description != self._described:
            with open(f"{self._for_spares}.{os.getpid()}.tmp", "w") as file:
                json.dump(description, file)
            os.replace(file.name, self._for_spares)
            self._described = description

    def end(self) -> str:
        self.requests.close()
        if self._process is None or self._owner != os.getpid():
            return "ended"
        self._process.kill()
        code = self._process.wait()
        return f"exited with code {code}" if code >= 0 else f"was killed by signal {-code}"

    def _start(self, command: list[str]) -> socket.socket:
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        theirs.setblocking(True)
        try:
            with theirs:
                self._process = subprocess.Popen(
                    command, stdin=theirs.fileno(), env=worker_environment()
                )
        except OSError as error:
            ours.close()
            raise Error(f"cannot start {command[0]}: {error.strerror}") from error
        atexit.register(self.end)
        return ours

    def _ask_for(self, command: list[str], address: bytes, secret: bytes) -> socket.socket:
        ours, theirs = socket.socketpair()
        with ours, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as helpers:
            helpers.connect(address)
            with theirs, _file_of((command, worker_environment())) as description:
                name = os.fsencode(self._name)
                socket.send_fds(helpers, [secret + name], [description, theirs.fileno()])
            ours.setblocking(True)
            descriptors = socket.recv_fds(ours, 16, 1)[1]
        if not descriptors:
            raise Error(f"the preloaded interpreter cannot start {command[0]}")
        os.set_inheritable(descriptors[0], False)
        return socket.socket(fileno=descriptors[0])
