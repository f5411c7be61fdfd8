"""Runs the `rankwise` program, on one node or as several nodes on loopback."""

import contextlib
import json
import os
import random
import re
import socket
import struct
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

from harness.paths import BUILD
from harness.waiting import wait_until

RANKWISE = str(BUILD / "bin" / "rankwise")
TOKEN = "test-token"

# Starts each script. `mark` leaves a file that holds the process id, for `Launches.marked`.
PRELUDE = """\
import os, signal, sys, time
RANK, ATTEMPT = int(os.environ.get("RANK", -1)), int(os.environ.get("RANKWISE_ATTEMPT", 0))
def mark(name):
    with open(f"{name}.partial", "w") as file:
        file.write(str(os.getpid()))
    os.rename(f"{name}.partial", name)
def await_marks(*names):
    while not all(map(os.path.exists, names)):
        time.sleep(0.01)
def linger():
    time.sleep(600)
"""


def free_master_port():
    """A port that is free with its neighbours, below those that the kernel gives to clients."""
    while True:
        port = random.SystemRandom().randrange(10000, 29000)
        with contextlib.suppress(OSError), contextlib.ExitStack() as held:
            for neighbour in range(port - 2, port + 2):
                held.enter_context(socket.create_server(("127.0.0.1", neighbour)))
            return port


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def children_of(pid):
    return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def descendants_of(pid):
    found = []
    for task in Path(f"/proc/{pid}/task").glob("*"):
        with contextlib.suppress(OSError):  # it has ended
            for child in map(int, (task / "children").read_text().split()):
                found += [child, *descendants_of(child)]
    return found


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def status_kib(pid, field):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{field}:"))


def ask_coordinator(port, *more, **greeting):
    """Sends one greeting, and any more messages, and returns the answer."""
    with socket.create_connection(("127.0.0.1", port), timeout=60) as connection:
        for message in ({"version": 2, "purpose": "query", "token": TOKEN, **greeting}, *more):
            body = json.dumps(message).encode()
            connection.sendall(struct.pack("<I", len(body)) + body)
        answer = connection.makefile("rb")
        return json.loads(answer.read(struct.unpack("<I", answer.read(4))[0]))


def await_coordinator(port, *more, **greeting):
    """The same, for an agent that may still be starting."""

    def answer():
        with contextlib.suppress(ConnectionRefusedError):
            return ask_coordinator(port, *more, **greeting)

    return wait_until(answer)


class Node:
    """One running program, with both streams in one file."""

    def __init__(self, command, log, **options):
        self.log, self.report_file = log, log.with_suffix(".report")
        with log.open("wb") as file:
            streams = {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file}
            # In the test runner's own group, a frozen node gets SIGHUP if that group is orphaned.
            self.process = subprocess.Popen(command, start_new_session=True, **(streams | options))
        self.pid = self.process.pid

    def output(self):
        return self.log.read_text(errors="replace")

    def finish(self, code=0):
        """Waits for this exit code, and returns the output."""
        assert self.process.wait(120) == code, self.output()
        return self.output()

    def report(self):
        return json.loads(self.report_file.read_text())

    def figures(self):
        """What a benchmark's program printed after the word "figures", once it has ended."""
        return json.loads(re.search(r"figures (.*)", self.finish())[1])


class Launches:
    """Starts programs in one folder, and ends those that are left."""

    def __init__(self, folder):
        self.folder = folder
        self.port = free_master_port()
        self.agent_port = self.port - 1
        # Otherwise the first is the master port, and only until all have joined.
        self.fixed_ports = {
            "RANKWISE_AGENT_PORT": self.port - 1,
            "RANKWISE_STORE_PORT": self.port + 1,
        }
        self._nodes = []

    @classmethod
    @contextlib.contextmanager
    def temporary(cls):
        with tempfile.TemporaryDirectory() as folder, cls(Path(folder)) as launches:
            yield launches

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for node in self._nodes:
            node.process.kill()
            node.process.wait()

    def script(self, body, name="script.py"):
        (self.folder / name).write_text(PRELUDE + textwrap.dedent(body))
        return name

    def marked(self, *names):
        """Waits for these marks, and returns the process ids in them."""
        paths = [self.folder / name for name in names]
        wait_until(lambda: all(path.exists() for path in paths))
        return [int(path.read_text()) for path in paths]

    def start(self, *command, env=None, **options):
        variables = {**os.environ, "RANKWISE_TOKEN": TOKEN, "PYTHON_EXEC": sys.executable}
        variables |= {name: str(value) for name, value in (env or {}).items()}
        words = [word if isinstance(word, bytes) else str(word) for word in command]
        self._nodes.append(Node(words, self._next_log(), cwd=self.folder, env=variables, **options))
        return self._nodes[-1]

    def run(self, *arguments, **options):
        return self.start(RANKWISE, "run", *arguments, **options)

    def node(self, rank, count, *arguments, **options):
        shape = ["--nnodes", count, "--node-rank", rank, "--master-port", self.port]
        return self.run(*shape, *arguments, **options)

    def nodes(self, count, *arguments, **options):
        return [self.node(rank, count, *arguments, **options) for rank in range(count)]

    def pod(self, rank, count, *arguments, processes=1, env=None, **options):
        """The agent as the operator would start it."""
        shape = {"NNODES": count, "NODE_RANK": rank, "NPROC_PER_NODE": processes}
        shape |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": self.port}
        variables = shape | {f"PET_{name}": value for name, value in shape.items()} | (env or {})
        report = f"--report-file={self._next_log().with_suffix('.report')}"
        return self.start(RANKWISE, "agent", report, *arguments, env=variables, **options)

    def pods(self, count, *arguments, **options):
        return [self.pod(rank, count, *arguments, **options) for rank in range(count)]

    def _next_log(self):
        return self.folder / f"node-{len(self._nodes)}.log"
