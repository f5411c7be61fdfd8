import contextlib
import os
import random
import socket
import subprocess
import sys
import textwrap

import pytest

# Each record is one write, so that the lines of several ranks never mix.
PRELUDE = """\
import json, os, signal, sys, time, rankwise
from rankwise import Parallel, ProcessState
def record(*values):
    os.write(1, (json.dumps(values) + "\\n").encode())
"""


@pytest.fixture
def start(tmp_path):
    """Starts a script with no main guard, in its own session and without this process's torch."""
    started = []

    def start(source, *arguments, launcher=(sys.executable,), **variables):
        script = tmp_path / f"script{len(started)}.py"
        script.write_text(PRELUDE + textwrap.dedent(source))
        started.append(
            subprocess.Popen(
                [*launcher, script, *map(str, arguments)],
                env={**os.environ, **variables},
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
                start_new_session=True,
            )
        )
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def master_port():
    """A free port with free neighbours, which the coordinator and the store take."""
    # Below the ports that clients are given, so that none takes one meanwhile.
    for port in random.SystemRandom().sample(range(20000, 29000), 100):
        with contextlib.ExitStack() as sockets, contextlib.suppress(OSError):
            for offset in (-1, 0, 1):
                sockets.enter_context(socket.socket()).bind(("127.0.0.1", port + offset))
            return port
    pytest.fail("no three ports in a row are free")
