"""A rank that computes slowly is named, though DDP makes all steps equally long."""

import sys

import pytest
from harness.gpu import own_nccl_host
from harness.launches import await_coordinator
from harness.waiting import wait_until

TRAINS = """
import itertools, torch, rankwise
state = rankwise.ProcessState()
torch.distributed.init_process_group(state.backend)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 8, device=state.device))
optimizer = torch.optim.SGD(model.parameters(), lr=0.0)
# On a GPU only the kernels are slow, and the host runs ahead.
compute = time.sleep if state.device == "cpu" else lambda s: torch.cuda._sleep(int(s * 2e9))
for step in itertools.count(1):
    loss = model(torch.ones(8, device=state.device)).sum()
    compute(0.15 if state.rank == 1 else 0.05)
    loss.backward()
    optimizer.step()
    state.report(step, loss=loss)
"""


def slowest_rank(launches):
    def progress():
        return await_coordinator(launches.agent_port).get("progress", {})

    return wait_until(progress, lambda now: now.get("step", 0) > 40)["slowestRank"]


def test_on_the_cpu(launches):
    command = ["--", sys.executable, launches.script(TRAINS)]
    launches.pod(0, 1, *command, processes=2, env={"RANKWISE_BACKEND": "gloo"})
    assert slowest_rank(launches) == 1


@pytest.mark.gpu
def test_on_a_gpu(launches):
    command = ["--", sys.executable, launches.script(TRAINS)]
    for rank in (0, 1):
        launches.pod(rank, 2, *command, env=own_nccl_host(rank))
    assert slowest_rank(launches) == 1
