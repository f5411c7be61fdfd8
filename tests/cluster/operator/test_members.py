"""One pod is lost and the others stay, with a real kubelet and the chart's operator."""

import re
import subprocess

import pytest
from harness.api import Api
from harness.host_pods import host_pod_spec, training_job
from harness.operator_process import FOREVER, shell_job
from harness.side_by_side import side_by_side
from harness.waiting import wait_until

OPERATOR = ("--namespace=rankwise-system", "deployment/rankwise-operator")


@pytest.fixture(scope="module")
def setting(cluster):
    return Api(cluster).temporary_namespace


def await_line(job, pod, pattern):
    return wait_until(lambda: re.findall(pattern, job.log(pod)))[-1]


def counts(status):
    return status["set"]["number"], status["restarts"], status["disruptions"]


@side_by_side
def test_any_pod_is_replaced_alone_and_its_name_passes_on(space):
    script = f"echo attempt $RANKWISE_ATTEMPT rank $RANK master $MASTER_ADDR; {FOREVER}"
    job = space.submit(shell_job("job", script, nodes=3))
    job.await_attempt(0)
    space.delete("pods", "job-0-1")
    job.await_attempt(1)
    space.delete("pods", "job-0-0", gracePeriodSeconds=0)
    status = job.await_status(attempt=2, phase="Running", readyNodes=3)

    pods = job.await_pods("job-0-m4", "job-0-m3", "job-0-2")
    master = pods["job-0-m4"]["status"]["podIP"]
    for rank, name in enumerate(["job-0-m4", "job-0-m3", "job-0-2"]):
        assert await_line(job, name, r"attempt 2 (.*)") == f"rank {rank} master {master}"
    lookup = (
        "exec",
        "job-0-2",
        "--",
        "nslookup",
        "-type=a",
        f"job-0.job.{space.name}.svc.cluster.local",
    )
    wait_until(
        lambda: re.findall(r"10\.244\S+", space.kubectl(*lookup, check=False).stdout) == [master]
    )
    assert counts(status) == (0, 0, 2)
    assert [
        (x["podName"], x["nodeName"], x["reason"], x["replacement"]) for x in status["losses"]
    ] == [
        ("job-0-1", "node-0", "Deleted", "job-0-m3"),
        ("job-0-0", "node-0", "Deleted", "job-0-m4"),
    ]
    assert all(loss["seconds"] > 0 for loss in status["losses"])
    wait_until(
        lambda: any("job-0-1 on node-0" in text for text in job.events().get("Replaced", []))
    )


@side_by_side
def test_a_spare_is_set_up_once_learns_its_rank_late_and_is_followed_by_logs(space):
    script = f"echo is $(NODE_RANK) $SHARD '$$(NODE_RANK)' $(cat /dev/shm/setups); {FOREVER}"
    job = space.submit(
        shell_job(
            "job",
            script,
            container={"env": [{"name": "SHARD", "value": "shard-$(NODE_RANK)"}]},
            nodes=2,
            spares=1,
            setup={"command": ["sh", "-c", "echo set-up >>/dev/shm/setups"]},
        )
    )
    job.await_status(sparesReady=1)
    space.evict("job-0-m2")
    job.await_pods("job-0-0", "job-0-1", "job-0-m3")
    wait_until(lambda: job.pods()["job-0-m3"]["status"]["phase"] == "Running")
    assert job.await_status(sparesReady=1)["attempt"] == 0
    assert job.pods()["job-0-m3"]["metadata"]["labels"]["rankwise.dev/spare"] == "true"
    assert "] is " not in job.log("job-0-m3")

    cluster = space.api.cluster
    follow = cluster.command("kubectl-rankwise", "-n", space.name, "logs", "-f", "job", "--rank=1")
    with subprocess.Popen(follow, env=cluster.env, stdout=subprocess.PIPE, text=True) as logs:
        try:
            lines = (line for line in logs.stdout if line.startswith("[rank 1]"))
            assert next(lines) == "[rank 1] is 1 shard-1 $(NODE_RANK) set-up\n"
            space.delete("pods", "job-0-1")
            assert next(lines) == "[rank 1] is 1 shard-1 $(NODE_RANK) set-up\n"
        finally:
            logs.kill()

    labels = job.await_pods("job-0-0", "job-0-m3", "job-0-m4")["job-0-m3"]["metadata"]["labels"]
    assert (labels["rankwise.dev/node-rank"], labels.get("rankwise.dev/spare")) == ("1", None)
    assert counts(job.await_status(sparesReady=1, attempt=1)) == (0, 0, 1)
    view = cluster.run("kubectl-rankwise", "-n", space.name, "status", "job").stdout
    assert re.search(r"spare +- +job-0-m4", view)
    assert re.search(r"job-0-1 +node-0 +Deleted +job-0-m3", view)


@side_by_side
def test_a_setup_that_fails_is_charged_and_quoted(space):
    setup = {"command": ["sh", "-c", "echo no such package; exit 4"]}
    job = space.submit(shell_job("job", "true", nodes=2, setup=setup, restart={"limit": 1}))
    status = job.await_end()
    assert (status["phase"], status["restarts"]) == ("Failed", 1)
    assert "setup.command exited with code 4" in status["message"]
    assert "no such package" in status["failures"][-1]["logTail"]


@side_by_side
def test_a_replacement_with_no_room_is_named_and_then_a_new_set_follows(space):
    rival = {"matchLabels": {"rival": "yes"}}
    repels = [{"labelSelector": rival, "topologyKey": "kubernetes.io/hostname"}]
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": repels}}
    job = space.submit(shell_job("job", FOREVER, pod={"affinity": affinity}, nodes=2))
    job.await_attempt(0)
    space.patch("pods", "job-0-0", {"metadata": {"labels": rival["matchLabels"]}})
    space.delete("pods", "job-0-1")
    assert "anti-affinity" in job.await_message("pod job-0-m2 cannot be scheduled")["message"]
    job.edit(restart={"replaceTimeoutSeconds": 1})
    assert counts(job.await_running(1)) == (1, 0, 1)
    assert "job-0-m2" in job.events()["ReplaceTimeout"][0]


@side_by_side
def test_on_the_host_network_a_spare_needs_the_ports_of_node_0(space):
    port = {"env": [{"name": "MASTER_PORT", "value": "31000"}]}
    pod = {"hostNetwork": True}
    job = space.submit(shell_job("job", FOREVER, pod=pod, container=port, nodes=2, spares=1))
    assert "free ports" in job.await_message("the spare job-0-m2 cannot be scheduled")["message"]
    job.edit(spares=0)
    job.await_pods("job-0-0", "job-0-1")
    space.delete("pods", "job-0-0")
    assert counts(job.await_attempt(1)) == (0, 0, 1)
    job.await_pods("job-0-m3", "job-0-1")


ALL_REDUCE = """
import os, time, torch, torch.distributed as dist
dist.init_process_group("gloo")
total = torch.tensor(dist.get_rank() + 1)
dist.all_reduce(total)
print(f"attempt {os.environ['RANKWISE_ATTEMPT']} total {total.item()}", flush=True)
time.sleep(1000)
"""


@pytest.mark.parametrize("rendezvous", [pytest.param("static", marks=pytest.mark.long), "c10d"])
def test_torchrun_under_the_agent_outlives_its_master(setting, rendezvous):
    torchrun = ["torchrun", f"--rdzv-backend={rendezvous}", "--no-python"]
    pod = host_pod_spec([*torchrun, "python", "-c", ALL_REDUCE], with_runtime=False)
    with setting() as space:
        job = space.submit(training_job("job", pod, nodes=2, spares=1))
        job.await_status(sparesReady=1)
        assert await_line(job, "job-0-1", r"attempt 0 total (\d)") == "3"
        space.delete("pods", "job-0-0")
        assert await_line(job, "job-0-1", r"attempt 1 total (\d)") == "3"
        assert counts(job.await_attempt(1)) == (0, 0, 1)


def test_a_replacement_waits_for_the_operator_and_the_survivors_for_it(cluster, setting):
    with setting() as space:
        job = space.submit(shell_job("job", FOREVER, nodes=2, spares=1))
        job.await_status(sparesReady=1)
        cluster.kubectl("scale", *OPERATOR, "--replicas=0")
        try:
            cluster.kubectl("wait", "--for=delete", "pods", "--all", OPERATOR[0], "--timeout=90s")
            space.delete("pods", "job-0-0")
            job.await_pods("job-0-1", "job-0-m2")
        finally:
            cluster.kubectl("scale", *OPERATOR, "--replicas=1")
        assert counts(job.await_attempt(1)) == (0, 0, 1)
        job.await_pods("job-0-1", "job-0-m2", "job-0-m3")
