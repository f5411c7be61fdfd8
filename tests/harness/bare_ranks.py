"""Ranks with no launcher, which would end the survivors of a failure before a test saw them."""

import os
import socket
import subprocess
import tempfile
import uuid
from contextlib import ExitStack, contextmanager

from harness.gpu import gpu_count, own_nccl_host


class Rank:
    def __init__(self, command, env, log):
        self._log = log
        self.process = subprocess.Popen(command, env=env, stdout=log, stderr=subprocess.STDOUT)

    @property
    def output(self):
        return os.pread(self._log.fileno(), 1 << 24, 0).decode(errors="replace")

    def finish(self, code=0):
        """Waits for the exit code, and returns the output."""
        assert self.process.wait(150) == code, self.output
        return self.output

    def end(self):
        self.process.kill()
        self.process.wait()


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def bare_ranks(command, count, backend, *, apart=False, env=None):
    """Starts `count` ranks on one node, or with `apart` on one node each, all on loopback."""
    shares_gpu = backend == "nccl" and 0 < gpu_count() < count
    per_node = 1 if apart or shares_gpu else count
    job = {
        "WORLD_SIZE": count,
        "LOCAL_WORLD_SIZE": per_node,
        "GROUP_WORLD_SIZE": count // per_node,
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": 29500,  # never opened
        "RANKWISE_STORE_PORT": _free_port(),
        "RANKWISE_BACKEND": backend,
        "RANKWISE_TOKEN": uuid.uuid4().hex,
        "TORCHELASTIC_RUN_ID": uuid.uuid4().hex,
        **(env or {}),
    }
    with ExitStack() as stack:
        ranks = []
        for rank in range(count):
            place = {"RANK": rank, "LOCAL_RANK": rank % per_node, "GROUP_RANK": rank // per_node}
            variables = os.environ | job | place | (own_nccl_host(rank) if shares_gpu else {})
            log = stack.enter_context(tempfile.TemporaryFile())
            ranks.append(Rank(command, {k: str(v) for k, v in variables.items()}, log))
            stack.callback(ranks[-1].end)
        yield ranks
