"""Starts real ranks with no launcher, by giving each the variables that one would."""

import contextlib
import inspect
import json
import os
import random
import signal
import socket
import subprocess
import sys
import textwrap
import uuid

from harness.paths import REPO

PRELUDE = f"""
import json, os, random, signal, sys, threading, time
from pathlib import Path
import rankwise
sys.path.append({str(REPO / "tests")!r})
from harness.in_rank import await_file, raises, signal_once_the_gil_is_free
"""


def script_of(function, folder, *arguments):
    """The command for `function(state, folder, *arguments)`, which sees only PRELUDE's names."""
    script = folder / f"{function.__name__}.py"
    script.write_text(
        PRELUDE
        + textwrap.dedent(inspect.getsource(function))
        + f"state, folder = rankwise.ProcessState(), Path({str(folder)!r})\n"
        + f"result = {function.__name__}(state, folder, *{arguments!r})\n"
        + "(folder / f'result-{state.rank}').write_text(json.dumps(result))\n"
    )
    return [sys.executable, str(script)]


def results_in(folder, count):
    return [json.loads((folder / f"result-{rank}").read_text()) for rank in range(count)]


def free_port_pair():
    """A free port with a free one after it, both below the range that clients are given."""
    for port in random.SystemRandom().sample(range(20000, 29000), 100):
        with socket.socket() as first, socket.socket() as second, contextlib.suppress(OSError):
            first.bind(("127.0.0.1", port))
            second.bind(("127.0.0.1", port + 1))
            return port
    raise AssertionError("no free ports")


class Ranks:
    """`count` processes that believe they are on `nodes` nodes. Leaving a `with` kills them."""

    def __init__(self, command, folder, count, nodes=1, env=None):
        self.folder = folder
        per_node = count // nodes
        shared = {
            **os.environ,
            "WORLD_SIZE": count,
            "LOCAL_WORLD_SIZE": per_node,
            "MASTER_ADDR": "127.0.0.1",
            "MASTER_PORT": free_port_pair(),
            "TORCHELASTIC_RUN_ID": uuid.uuid4(),
            "RANKWISE_BACKEND": "gloo",
            "RANKWISE_TIMEOUT": 90,
        }
        self.processes = []
        for rank in range(count):
            own = {**shared, "RANK": rank, "LOCAL_RANK": rank % per_node}
            own |= env(rank) if callable(env) else env or {}
            with open(folder / f"output-{rank}", "w") as output:
                self.processes.append(
                    subprocess.Popen(
                        command,
                        env={name: str(value) for name, value in own.items()},
                        stdout=output,
                        stderr=subprocess.STDOUT,
                        start_new_session=True,
                    )
                )

    def __enter__(self):
        return self

    def __exit__(self, *_error):
        for process in self.processes:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def outputs(self):
        return [(self.folder / f"output-{rank}").read_text() for rank in range(len(self.processes))]

    def wait(self, codes=None):
        """Checks that the ranks end with these exit codes, or all with 0."""
        ended = [process.wait(timeout=150) for process in self.processes]
        assert ended == (codes or [0] * len(ended)), "\n".join([str(ended), *self.outputs()])
        return self


def run_ranks(function, folder, count, *arguments, nodes=1, env=None):
    """What `function(state, folder, *arguments)` returns on each rank."""
    with Ranks(script_of(function, folder, *arguments), folder, count, nodes, env) as ranks:
        ranks.wait()
    return results_in(folder, count)
