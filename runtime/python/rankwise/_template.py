"""The process that loader workers fork from. It sees no GPU, and does each import once.

Requests come on standard input, from any number of trainers. Each brings a file with the trainer's
environment, module path, folder and modules. One for a worker also brings the trainer's standard
streams, the worker's descriptors, and the socket on which its pid and wait status go back.
"""

import contextlib
import gc
import importlib
import marshal
import os
import select
import signal
import socket
import struct
import sys
import warnings
from typing import NoReturn

from rankwise import _core

IMPORT, FORK = b"import", b"fork"
NUMBER = struct.Struct("i")


def serve() -> NoReturn:
    requests, workers = socket.socket(fileno=os.dup(0)), dict[int, int]()
    # A trainer's output ends with the trainer. Failed imports are reported by workers.
    with open(os.devnull, "r+b") as nothing:
        for stream in range(3):
            os.dup2(nothing.fileno(), stream)
    _import(os.environ.pop("RANKWISE_HELPER_IMPORTS", "").split())
    poller = select.poll()
    poller.register(requests, select.POLLIN)
    while True:
        for ready, _ in poller.poll():
            if ready in workers:
                poller.unregister(ready)
                _reap(workers.pop(ready), ready)
                continue
            verb, descriptors, _, _ = socket.recv_fds(requests, 16, 8)
            if not verb:
                os._exit(0)
            _prepare(descriptors[0])
            if verb == FORK:
                reaper = descriptors[1]
                workers[reaper] = _fork(descriptors[2:], [requests.fileno(), reaper, *workers])
                poller.register(reaper, select.POLLIN)
                with contextlib.suppress(OSError):
                    os.write(reaper, NUMBER.pack(workers[reaper]))


def adopt_environment(environment: dict[str, str]) -> None:
    for name in os.environ.keys() - environment.keys():
        del os.environ[name]
    os.environ.update(environment.items() - os.environ.items())


def _prepare(request: int) -> None:
    with open(request, "rb") as file:
        environment, sys.path[:], folder, modules = marshal.loads(file.read())
    adopt_environment(environment)
    with contextlib.suppress(OSError):
        os.chdir(folder)
    _import(modules)


def _import(modules: list[str]) -> None:
    if missing := [name for name in modules if name not in sys.modules]:
        importlib.invalidate_caches()
        for name in missing:
            with contextlib.suppress(Exception, SystemExit):
                importlib.import_module(name)
        gc.freeze()  # or each worker's first collection would write to, and so copy, every page


def _fork(descriptors: list[int], ours: list[int]) -> int:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of threads, which libraries such as Arrow start
        pid = os.fork()
    if pid == 0:
        try:
            for stream, descriptor in enumerate(descriptors[:3]):
                os.dup2(descriptor, stream)
            for descriptor in descriptors[:3] + ours:
                os.close(descriptor)
            _core.serve_batches(descriptors[3:])
        finally:
            os._exit(1)
    for descriptor in descriptors:
        os.close(descriptor)
    return pid


def _reap(pid: int, reaper: int) -> None:
    """The trainer has shut its side, or has died."""
    os.kill(pid, signal.SIGKILL)
    with contextlib.suppress(OSError):
        os.write(reaper, NUMBER.pack(os.waitpid(pid, 0)[1]))
    os.close(reaper)
