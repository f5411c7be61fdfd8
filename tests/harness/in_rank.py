"""Helpers for the functions that `harness.ranks` runs. They import nothing slow."""

import contextlib
import os
import sys
import threading
import time
import types


@contextlib.contextmanager
def raises(kind, *fragments):
    caught = types.SimpleNamespace()
    try:
        yield caught
    except kind as error:
        caught.error = error
        assert all(fragment in str(error) for fragment in fragments), str(error)
    else:
        raise AssertionError(f"no {kind.__name__} was raised")


def await_file(path):
    deadline = time.monotonic() + 90
    while not path.exists():
        assert time.monotonic() < deadline, f"{path} never appeared"
        time.sleep(0.01)


def signal_once_the_gil_is_free(number):
    """Another thread sends the signal, which it can do only when the caller gives up the GIL."""
    sys.setswitchinterval(1000)
    go = threading.Event()
    threading.Thread(target=lambda: go.wait() and os.kill(os.getpid(), number)).start()
    go.set()
