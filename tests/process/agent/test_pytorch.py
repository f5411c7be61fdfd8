"""Recovery of stock PyTorch scripts on Gloo. Each attempt of a launch checks something else."""

import sys

TRAINS = """
    import gc
    import torch
    import torch.distributed as dist

    imported = set(sys.modules)
    print("draw", torch.rand(1, dtype=torch.float64).item())
    dist.init_process_group("gloo")
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 4))
    optimizer = torch.optim.AdamW(model.parameters())
    def step():
        model(torch.randn(2, 4)).sum().backward()
        optimizer.step()
    step()
    print("imported late:", sorted(set(sys.modules) - imported))
    dist.barrier()
    if (ATTEMPT, RANK) == (0, 2):
        os.kill(os.getpid(), signal.SIGKILL)
    if (ATTEMPT, RANK) == (1, 1):
        # Its peers fail first, and it has printed nothing by then.
        del model, optimizer
        dist.destroy_process_group()
        gc.collect()
        time.sleep(1)
        raise ValueError("a bad batch")
    if (ATTEMPT, RANK) == (2, 3):
        linger()
    step()
    dist.barrier()
    dist.destroy_process_group()
"""


def test_warm_ddp_names_a_killed_a_slow_and_a_hung_rank(launches):
    flags = ["--preload=torch", "--max-restarts=3", "--hang-timeout=5"]
    pods = launches.pods(2, *flags, launches.script(TRAINS), processes=2)
    output = "".join(pod.finish() for pod in pods)
    failures = [(each["rank"], each["reason"]) for each in pods[1].report()["failures"]]
    assert failures == [(2, "Signal"), (1, "Error"), (3, "Hang")], output
    last_line = pods[1].report()["failures"][-1]["logTail"].splitlines()[-1]
    assert last_line.startswith(f'it stood at File "{launches.folder}'), last_line
    assert "start cold" not in output
    assert len({line.split()[-1] for line in output.splitlines() if "] draw " in line}) == 16
    assert "Connection closed by peer" in output
    assert output.count("imported late: []") == output.count("imported late:") > 0, output


def test_torchrun_restarts_in_place_under_the_agent(launches):
    script = launches.script("""
        os.write(1, f"attempt {ATTEMPT} rank {RANK}\\n".encode())  # torchrun's ranks share a pipe
        if ATTEMPT == 0:
            mark(f"rank{RANK}")
            await_marks("rank0", "rank1", "rank2", "rank3")
            os.kill(os.getpid(), signal.SIGKILL) if RANK == 3 else linger()
    """)
    torchrun = [sys.executable, "-m", "torch.distributed.run", script]
    pods = launches.pods(2, "--once-per-node", "--max-restarts=1", "--", *torchrun, processes=2)
    output = "".join(pod.finish() for pod in pods)
    assert all(f"attempt 1 rank {rank}" in output for rank in range(4)), output
    [failure] = pods[0].report()["failures"]
    assert (failure["rank"], failure["nodeRank"]) == (3, 1), output


def test_a_rank_that_torchrun_has_to_kill_is_not_the_cause(launches):
    script = launches.script("""
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        mark(f"rank{RANK}")
        await_marks("rank0", "rank1")
        linger() if RANK else 1 / 0
    """)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--shutdown-timeout=1", script]
    pod = launches.pod(0, 1, "--once-per-node", "--", *torchrun, processes=2)
    pod.finish(1)
    assert pod.report()["failures"][0]["rank"] == 0
