import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from harness.plugin import PLUGIN, plugin, shell_job
from harness.waiting import wait_until


def run(job, *flags, **options):
    return plugin("run", "-f", "-", *flags, input=job, **options)


def test_ranks_get_what_they_would_in_pods(tmp_path):
    pod_name = {"fieldRef": {"fieldPath": "metadata.name"}}
    secret = {"secretKeyRef": {"name": "s", "key": "k"}}
    env = [
        {"name": "WHERE", "value": "$(NODE_RANK)/$(NNODES)"},
        {"name": "POD", "valueFrom": pod_name},
        {"name": "KEY", "valueFrom": secret},
        {"name": "UNSET", "valueFrom": secret},
    ]
    script = (
        "echo $WORLD_SIZE $LOCAL_RANK $(WHERE) $POD $KEY $RANKWISE_SEED $CUDA_VISIBLE_DEVICES $PWD"
    )
    job = shell_job("a", script, {"env": env, "workingDir": str(tmp_path)}, nodes=64, seed=7)
    result = run(
        job, "--nodes", 2, "--gpus", 2, env={"KEY": "k", "CUDA_VISIBLE_DEVICES": "4,5,6,7"}
    )
    assert sorted(result.stdout.splitlines()) == [
        f"[rank {2 * node + local}] 4 {local} {node}/2 a-0-{node} k 7 {gpus} {tmp_path}"
        for node, gpus in enumerate(["4,5", "6,7"])
        for local in range(2)
    ]
    assert "UNSET comes from the cluster" in result.stderr


def test_a_launcher_runs_once_for_each_node():
    job = shell_job(
        "a", "rankwise run sh -c 'echo $RANK'", launch="Auto", nodes=2, processesPerNode=2
    )
    assert sorted(line[-1] for line in run(job).stdout.splitlines()) == list("0123")


def test_restarts_and_the_outcome_follow_the_manifest():
    script = "echo attempt $RANKWISE_ATTEMPT; exit $((1 - RANKWISE_ATTEMPT))"
    assert "attempt 1" in run(shell_job("a", script, nodes=2)).stdout
    assert (
        "attempt 1"
        not in run(shell_job("a", script, restart={"fatalExitCodes": [1]}), code=1).stdout
    )
    late = shell_job("a", "exec sleep 600", activeDeadlineSeconds=1)
    assert "activeDeadlineSeconds" in run(late, code=1).stderr


def test_what_cannot_run_here_is_said():
    mounts = {"volumeMounts": [{"name": "d", "mountPath": "/data"}], "workingDir": "/absent"}
    pod = {"initContainers": [{"name": "fetch", "image": "i"}], "volumes": [{"name": "d"}]}
    warnings = run(
        shell_job("a", "true", mounts, pod, gpusPerNode=1), env={"CUDA_VISIBLE_DEVICES": ""}
    ).stderr
    for part in ("fetch is not run", "mounted at /data", "no /absent here", "runs with none"):
        assert part in warnings
    assert "more than the 256" in run(shell_job("a", "true", nodes=257), code=2).stderr
    entry_point = shell_job("a", "", {"command": None}, launch="Auto")
    assert "needs a command" in run(entry_point, code=2).stderr


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGKILL])
def test_no_rank_outlives_the_command(tmp_path, sent):
    program = [sys.executable, "-c", "import os, time; print(os.getpid()); time.sleep(600)"]
    (tmp_path / "job.json").write_text(
        json.dumps(shell_job("a", "", {"command": program}, nodes=2))
    )
    with subprocess.Popen([PLUGIN, "run", "-f", tmp_path], stdout=subprocess.PIPE) as process:
        ranks = [int(process.stdout.readline().split()[-1]) for _ in range(2)]
        process.send_signal(sent)
        assert process.wait() == {signal.SIGINT: 130, signal.SIGKILL: -9}[sent]
    wait_until(lambda: not any(Path(f"/proc/{pid}").exists() for pid in ranks))
