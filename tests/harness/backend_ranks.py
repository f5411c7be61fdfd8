"""Ranks of a C++ program on a chosen back end, which a test can follow one by one."""

from harness.gpu import gpu_count, own_nccl_host
from harness.ranks import Ranks


class BackendRanks(Ranks):
    def __init__(self, command, folder, count, backend, nodes=1, env=None):
        shares_gpu = backend == "nccl" and 0 < gpu_count() < count

        def variables(rank):
            host = own_nccl_host(rank) if shares_gpu else {}
            return {"RANKWISE_BACKEND": backend, **host, **(env or {})}

        super().__init__(command, folder, count, count if shares_gpu else nodes, variables)

    def finish(self, rank, code=0):
        """Waits for one rank's exit code, and returns its output."""
        assert self.processes[rank].wait(timeout=150) == code, "\n".join(self.outputs())
        return self.outputs()[rank]
