"""The interpreter that warm ranks fork from: `python -c ... MODULES TARGET ARGUMENTS...`.

It imports MODULES, and says on descriptor 3 "refused WHY", or else "read MODULE NAME[=VALUE]" for
each variable that they looked up, and "ready". It then forks a rank for each request, in the
packets that keeper.h describes. It runs in the user's image, so it needs only the standard library
of Python 3.8.

It also keeps helpers that outlive the ranks; see Helpers. Between requests, it imports what
preload_learning.py has seen the ranks import.
"""

# ruff: noqa: E402
from __future__ import annotations

import os
import sys

# The working directory comes first under -c, and a user's random.py there must not shadow ours.
HAS_SCRIPT_PATH = sys.path[:1] == [""]
if HAS_SCRIPT_PATH:
    del sys.path[0]

import array
import builtins
import contextlib
import gc
import importlib
import importlib.machinery
import json
import marshal
import pkgutil
import runpy
import select
import signal
import socket
import time
import types
import warnings
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import preload_checks as checks
    import preload_learning as learning
else:
    checks = types.ModuleType("rankwise_preload_checks")
    exec(globals()["parts"][0], vars(checks))
    learning = types.ModuleType("rankwise_preload_learning")
    learning.checks = checks
    exec(globals()["parts"][1], vars(learning))

MAX_PACKET_BYTES = 200 << 10
STORE_PATIENCE_SECONDS = 5
LEARNING_INTERVAL_SECONDS = 0.5
# What nearly every first attempt imports on first use; the rest is learned from it.
# Releases differ, so any of these may be missing.
LAZY_IMPORTS = {
    "torch": [
        "torch._dynamo",
        "torch.distributed",
        "torch.profiler._cupti_monitor",
        "numpy.random",
        "encodings.idna",
    ],
    "rankwise": ["rankwise._data"],
}


# The command after the interpreter's options. A request may change some for its rank.
WORDS = sys.argv[2:]


class Target:
    """What the user's command runs: a script, `-m MODULE` or `-c CODE`."""

    def __init__(self, words: list[str]) -> None:
        self.flag = words[0] if words[0] in ("-m", "-c") else None
        self.name, *arguments = words[1:] if self.flag else words
        self.argv = [self.flag or self.name, *arguments]
        self.is_package = not self.flag and pkgutil.get_importer(self.name) is not None

    def follow_words(self) -> None:
        later = Target(WORDS)
        if (later.name, later.argv) != (self.name, self.argv):
            self.name, sys.argv[:] = later.name, later.argv

    def adopt_arguments_and_path(self) -> None:
        if hasattr(sys, "orig_argv"):
            sys.orig_argv[-len(sys.argv) - 1 :] = sys.argv[2:]
        sys.argv[:] = self.argv
        if self.is_package:
            sys.path.insert(0, os.path.abspath(self.name))
        elif HAS_SCRIPT_PATH:
            folder = os.path.dirname(os.path.realpath(self.name))
            sys.path.insert(0, {"-m": os.getcwd(), "-c": "", None: folder}[self.flag])

    def run(self) -> None:
        main = types.ModuleType("__main__")
        vars(main).update(__builtins__=builtins, __annotations__={})
        sys.modules["__main__"] = main
        # What the interpreter itself calls. The public run_module would put the old __main__ back.
        run_module = vars(runpy)["_run_module_as_main"]
        if self.flag == "-m":
            run_module(self.name)
        elif self.is_package:
            run_module("__main__", alter_argv=False)
        elif self.flag == "-c":
            exec(compile(self.name, "<string>", "exec", dont_inherit=True), vars(main))
        else:
            path = os.path.abspath(self.name)
            loader = importlib.machinery.SourceFileLoader("__main__", path)
            vars(main).update(__file__=path, __cached__=None, __loader__=loader)
            exec(compile(read_script(path), path, "exec", dont_inherit=True), vars(main))


def read_script(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        print(f"{sys.executable}: can't open file {path!r}: {error.strerror}", file=sys.stderr)
        sys.exit(2)


def preload(modules: list[str]) -> str | None:
    """Imports the modules. Returns why that failed, if it did."""
    for name in modules:
        try:
            importlib.import_module(name)
        except BaseException as error:
            return f"importing {name} raised {type(error).__name__}: {error}"
    for package, lazy_modules in LAZY_IMPORTS.items():
        for name in lazy_modules if package in sys.modules else []:
            with contextlib.suppress(Exception):
                importlib.import_module(name)
    return None


def receive(connection: socket.socket) -> tuple[bytes, list[int]]:
    """A packet, and up to two descriptors."""
    descriptors = array.array("i")
    space = socket.CMSG_SPACE(2 * descriptors.itemsize)
    packet, controls, _, _ = connection.recvmsg(MAX_PACKET_BYTES, space)
    for _, _, data in controls:
        descriptors.frombytes(data)
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    return packet, list(descriptors)


class Helpers:
    """Processes that serve the ranks of every attempt. The agent spares them, but no child of one.

    `sys.rankwise_helpers` is an address, a secret and a path. A rank sends there the secret and a
    helper's name, with a file that holds its command and environment, and a socket for the answer.
    That is a socket to the helper's standard input, which all ranks share. At the path, if there is
    one, a rank may describe a helper for spares to start ahead of their ranks.
    """

    def __init__(self, agent: socket.socket, children: set[int]) -> None:
        self.requests = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.requests.bind("")  # the kernel chooses an abstract address
        self._secret = os.urandom(16)
        self._agent, self._children = agent, children
        self._running: dict[bytes, socket.socket] = {}

    def answer(self) -> None:
        packet, descriptors = receive(self.requests)
        if packet.startswith(self._secret):
            with contextlib.suppress(OSError):  # the rank sees that there is no answer
                self._hand_over(packet[len(self._secret) :], *descriptors)
        for descriptor in descriptors:
            os.close(descriptor)

    def start_ahead(self) -> None:
        path = learning.shared_file("-helper")
        if self._running or not path or not os.path.exists(path):
            return
        with open(path) as file:
            name, command, variables, modules = json.load(file)
        # Only these are known not to depend on a rank's variables, or on the script's.
        variables["RANKWISE_HELPER_IMPORTS"] = " ".join(filter(sys.modules.get, modules))
        with contextlib.suppress(OSError):  # a rank that asks for it reports that
            self._running[os.fsencode(name)] = self._start(command, {**os.environ, **variables})

    def enter_rank(self) -> None:
        address, path = self.requests.getsockname(), learning.shared_file("-helper")
        vars(sys)["rankwise_helpers"] = (address, self._secret, path)
        for connection in (self.requests, *self._running.values()):
            connection.close()

    def _hand_over(self, name: bytes, description: int, reply: int) -> None:
        # A helper never writes to this socket, so it is readable only once that has died.
        if name not in self._running or select.select([self._running[name]], [], [], 0)[0]:
            with open(description, "rb", closefd=False) as file:
                self._running[name] = self._start(*marshal.load(file))
        descriptor = array.array("i", [self._running[name].fileno()])
        with socket.socket(fileno=os.dup(reply)) as rank:
            rank.sendmsg([b"helper"], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, descriptor)])

    def _start(self, command: list[str], environment: dict[str, str]) -> socket.socket:
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            actions = [(os.POSIX_SPAWN_DUP2, theirs.fileno(), 0)]
            pid = os.posix_spawnp(command[0], command, environment, file_actions=actions)
        self._agent.send(b"helper %d" % pid)
        self._children.add(pid)
        return ours


@contextlib.contextmanager
def on_child_exit(handle: Callable[[], None]) -> Iterator[socket.socket]:
    """Calls it even during a slow import, and gives a socket that becomes readable. Leaving puts
    the signal back as it was."""
    reader, writer = socket.socketpair()
    with reader, writer:
        writer.setblocking(False)
        handler = signal.signal(signal.SIGCHLD, lambda *_: handle())
        wakeup = signal.set_wakeup_fd(writer.fileno(), warn_on_full_buffer=False)
        yield reader
        signal.set_wakeup_fd(wakeup)
        signal.signal(signal.SIGCHLD, handler or signal.SIG_DFL)


class Server:
    def __init__(self, agent: socket.socket, is_outdated: Callable[[list[str]], bool]) -> None:
        self._agent, self._is_outdated = agent, is_outdated
        # Not those that an import starts, and waits for itself.
        self._children: set[int] = set()
        self._helpers = Helpers(agent, self._children)
        self._learner = learning.Learner(self._attend)
        self._is_accepted = False

    def serve(self) -> None:
        """Forks ranks for ever. It returns only in a rank."""
        self._learner.catch_up()
        self._agent.send(b"ready")
        with on_child_exit(self._report_exits) as signals:
            while True:
                if self._is_accepted:
                    self._helpers.start_ahead()
                sockets = [self._agent, signals, self._helpers.requests]
                ready = select.select(sockets, [], [], LEARNING_INTERVAL_SECONDS)[0]
                if not ready:
                    self._learner.catch_up()
                if signals in ready:
                    signals.recv(MAX_PACKET_BYTES)
                if self._agent in ready and self._answer():
                    self._helpers.enter_rank()
                    return
                self._attend()

    def _attend(self) -> bool:
        ready = select.select([self._helpers.requests, self._agent], [], [], 0)[0]
        if self._helpers.requests in ready:
            self._helpers.answer()
        self._report_exits()
        return self._agent in ready

    def _report_exits(self) -> None:
        for pid in list(self._children):
            with contextlib.suppress(ChildProcessError):
                if (reaped := os.waitpid(pid, os.WNOHANG))[0]:
                    self._children.discard(pid)
                    self._agent.send(b"exited %d %d" % reaped)

    def _answer(self) -> bool:
        """True in a new rank."""
        packet, descriptors = receive(self._agent)
        if not packet:
            os._exit(0)
        kind, request, *entries = packet.split(b"\0")[:-1]
        variables = dict(os.fsdecode(entry).split("=", 1) for entry in entries)
        if kind == b"accepted":
            self._is_accepted = True
            return False
        if kind != b"changed":
            return self._fork_rank(request, variables, descriptors)
        with open(descriptors[0], "rb") as file:
            paths = os.fsdecode(file.read()).split("\0")[:-1]
        os.environ.update(variables)
        importlib.invalidate_caches()
        self._agent.send(b"outdated" if self._is_outdated(paths) else b"ready")
        return False

    def _fork_rank(self, request: bytes, variables: dict[str, str], outputs: list[int]) -> bool:
        journal = self._learner.before_fork(variables)
        sys.stdout.flush()
        sys.stderr.flush()
        # Otherwise each rank's first collection would write to, and so copy, every page.
        gc.freeze()
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # of native threads, which Arrow starts
                pid = os.fork()
        except OSError as error:
            self._agent.send(b"failed %s %d" % (request, error.errno or 0))
            pid = -1
        if pid >= 0:
            # On both sides, since either may run first.
            with contextlib.suppress(OSError):
                os.setpgid(pid, pid)
        if pid > 0:
            self._agent.send(b"started %s %d" % (request, pid))
            self._children.add(pid)
        elif pid == 0:
            os.dup2(outputs[0], 1)
            os.dup2(outputs[1], 2)
            adopt_variables(variables)
            if journal is not None:
                sys.meta_path.insert(0, learning.Recorder(journal))
        for descriptor in outputs:
            os.close(descriptor)
        return pid == 0


def adopt_variables(variables: dict[str, str]) -> None:
    for name, value in variables.items():
        if name.startswith("#"):
            WORDS[-int(name[1:])] = value
        else:
            os.environ[name] = value


def reseed() -> None:
    """A fork copies the generators. Python's own reseeds itself."""
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()
    if torch := sys.modules.get("torch"):
        torch.default_generator.seed()


def tell_lightning_the_rank() -> None:
    for name, variable in checks.KEEP_THE_RANK.items():
        if name in sys.modules:
            sys.modules[name].rank_zero_only.rank = int(os.environ[variable])


def wait_for_port(host: str, port: int) -> None:
    deadline = time.monotonic() + STORE_PATIENCE_SECONDS
    delay = 0.002
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError), socket.create_connection((host, port), timeout=1):
            return
        time.sleep(delay)
        delay = min(delay * 1.1, 0.1)


def hold_until_store_listens() -> None:
    """A rank that reaches torch's store a moment before rank 0 would sleep for half a second."""
    module: Any = sys.modules.get("torch.distributed.rendezvous")
    create_store = getattr(module, "_create_c10d_store", None)
    if create_store is None:
        return

    def create_store_when_it_listens(
        host: str, port: int, rank: int, *more: Any, **named: Any
    ) -> Any:
        module._create_c10d_store = create_store
        if rank != 0:
            wait_for_port(host, port)
        return create_store(host, port, rank, *more, **named)

    module._create_c10d_store = create_store_when_it_listens


def run_as_the_interpreter_would(target: Target) -> None:
    try:
        target.run()
    except Exception as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_globals is globals():
            frames = frames.tb_next
        sys.excepthook(type(error), error.with_traceback(frames), frames)
        sys.exit(1)


def main() -> None:
    modules, target = sys.argv[1].split(","), Target(WORDS)
    target.adopt_arguments_and_path()
    with socket.socket(fileno=3) as agent:
        agent.set_inheritable(False)
        with checks.fork_safe_gpu_checks(), checks.Imports() as imports:
            problem = preload(modules)
        problem = problem or imports.why_unfit(target.flag, target.name)
        sys.stdout.flush()
        sys.stderr.flush()
        if problem:
            agent.send(f"refused {problem[:1000]}".encode(errors="replace"))
            os._exit(0)
        for name, (module, value) in imports.reads.items():
            setting = "" if value is None else f"={value[:1000]}"
            agent.send(os.fsencode(f"read {module} {name}{setting}"))
        settings = checks.Program(target.flag, target.name).settings()
        Server(
            agent,
            lambda paths: (
                checks.has_loaded_any(paths)
                or checks.Program(target.flag, target.name).settings() != settings
            ),
        ).serve()
    target.follow_words()
    if stacks := sys.modules.get("rankwise_stacks"):
        stacks.offer()
    reseed()
    tell_lightning_the_rank()
    hold_until_store_listens()
    run_as_the_interpreter_would(target)


# Replacing __main__ must not free the module that this code runs in.
THIS_MODULE = sys.modules[__name__]
main()
