"""The state and `torch.distributed` under real launchers."""

import os
import shutil
import subprocess
import sys

import pytest
from harness.in_rank import raises
from harness.ranks import results_in, run_ranks, script_of

import rankwise


def use_torch(state, folder):
    import torch
    import torch.distributed as dist

    for _ in range(2):
        rankwise.torch.init_process_group("gloo")
        rankwise.torch.init_process_group()
        with raises(rankwise.ConfigError, "already runs on gloo"):
            rankwise.torch.init_process_group("nccl")
        total = torch.tensor([state.rank + 1])
        dist.all_reduce(total)
        assert (dist.get_rank(), dist.get_world_size()) == (state.rank, state.world_size)
        dist.destroy_process_group()
    items = torch.arange(3)
    with state.split_between_processes(items, apply_padding=True) as mine:
        piece = mine.tolist()
        mine.zero_()
    assert items.tolist() == [0, 1, 2]
    state.report(torch.tensor(1), loss=torch.ones(1, requires_grad=True))
    return [state.local_rank, state.num_nodes, state.all_gather(state.rank), total.item(), piece]


TWO_RANKS = [[0, 1, [0, 1], 3, [0, 1]], [1, 1, [0, 1], 3, [2, 2]]]


def test_under_torchrun_with_torch_imported_first(tmp_path):
    script = tmp_path / "torch_first.py"
    script.write_text(f"import runpy, torch\nrunpy.run_path({script_of(use_torch, tmp_path)[1]!r})")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
    subprocess.run(
        [*torchrun, "--local-addr=127.0.0.1", "--nproc-per-node=2", script], check=True, timeout=170
    )
    assert results_in(tmp_path, 2) == TWO_RANKS


@pytest.mark.skipif(not shutil.which("mpirun"), reason="Open MPI is not installed")
def test_under_mpirun_with_rankwise_imported_first(tmp_path):
    mpirun = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", "2"]
    env = {**os.environ, "OMPI_MCA_plm_rsh_agent": "false", "OMPI_MCA_oob_tcp_if_include": "lo"}
    subprocess.run([*mpirun, *script_of(use_torch, tmp_path)], env=env, check=True, timeout=170)
    assert results_in(tmp_path, 2) == TWO_RANKS


@pytest.mark.gpu
def test_the_gpu_is_bound_late_and_torch_runs_on_nccl(tmp_path):
    def rank(state, folder):
        with open("/proc/self/maps") as maps:
            assert "libcuda.so" not in maps.read()
        assert (state.backend, state.device) == ("nccl", "cuda:0")

        import torch

        rankwise.torch.init_process_group()
        total = torch.tensor([state.rank + 1], device=state.device)
        torch.distributed.all_reduce(total)
        result = [torch.distributed.get_backend(), total.item()]
        torch.distributed.destroy_process_group()
        return result

    # NCCL takes ranks with different host ids for different machines, so they can share one GPU.
    def env(rank):
        return {"RANKWISE_BACKEND": "auto", "NCCL_HOSTID": rank, "NCCL_SOCKET_IFNAME": "lo"}

    assert run_ranks(rank, tmp_path, 2, nodes=2, env=env) == [["nccl", 3]] * 2


@pytest.mark.gpu
def test_more_ranks_than_gpus_is_a_clear_error(tmp_path):
    def rank(state, folder):
        with raises(rankwise.ConfigError, "2 ranks but 1 visible GPU"):
            return state.device

    first = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    run_ranks(rank, tmp_path, 2, env={"RANKWISE_BACKEND": "auto", "CUDA_VISIBLE_DEVICES": first})
