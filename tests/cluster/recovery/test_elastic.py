"""Jobs that change their size, and leave machines that are about to go."""

import subprocess
import sys

import pytest
import torch
from harness.api import Api
from harness.host_pods import host_pod_spec, training_job
from harness.machines import apart, cordoned, on_notice, sparing_node_0
from harness.operator_process import FOREVER, shell_job
from harness.paths import REPO
from harness.waiting import wait_until

TRAINER = REPO / "tests/harness/elastic_trainer.py"
APART = apart({"rankwise.dev/job": "job"})


@pytest.fixture
def space(four_nodes, wide_namespace):
    with Api(four_nodes).temporary_namespace() as space:
        yield space


def steps_in(folder):
    lines = (folder / "steps").read_text().splitlines() if (folder / "steps").exists() else []
    return [list(map(int, line.split())) for line in lines]


def samples_by_step(folder):
    found = {}
    for step, _, *samples in steps_in(folder):
        found[step] = sorted(found.get(step, []) + samples)
    return found


def await_steps_at(folder, size):
    start = len(steps_in(folder))
    wait_until(
        lambda: [line[1] for line in steps_in(folder)[start:]].count(size) >= 3 * size, timeout=150
    )


def assert_same_run(folder, layout):
    """Every sample once, in the steps and to the weights of a run that nothing disturbed."""
    (calm := folder / "calm").mkdir()
    (calm / "finish").touch()
    subprocess.run(["rankwise", "run", sys.executable, TRAINER, calm, layout], check=True)
    samples = samples_by_step(folder)
    assert samples == samples_by_step(calm)
    assert sorted(index for step in samples.values() for index in step) == list(range(9600))
    torch.testing.assert_close(
        torch.load(folder / "weights.pt"), torch.load(calm / "weights.pt"), rtol=0, atol=1e-9
    )


def submit(space, folder, layout, **spec):
    pod = host_pod_spec(["python", TRAINER, folder, layout], folder, env={"OMP_NUM_THREADS": 1})
    return space.submit(training_job("job", pod | APART, restart={"preload": ["torch"]}, **spec))


def pod_at(job, node_rank):
    [pod] = [
        pod
        for pod in job.pods().values()
        if pod["metadata"]["labels"].get("rankwise.dev/node-rank") == str(node_rank)
        and not {"rankwise.dev/spare", "deletionTimestamp"}
        & {*pod["metadata"]["labels"], *pod["metadata"]}
    ]
    return pod["metadata"]["name"], pod["spec"]["nodeName"]


@pytest.mark.timeout(420)
@pytest.mark.parametrize(
    ("layout", "lost_rank"), [("ddp", 1), pytest.param("fsdp", 0, marks=pytest.mark.long)]
)
def test_from_three_nodes_to_two_and_back_is_the_same_run(
    four_nodes, space, tmp_path, layout, lost_rank
):
    with sparing_node_0(four_nodes):
        job = submit(space, tmp_path, layout, nodes=3, elastic={"minNodes": 1, "waitSeconds": 10})
        await_steps_at(tmp_path, 3)
        name, machine = pod_at(job, lost_rank)
        with cordoned(four_nodes, machine):
            space.delete("pods", name)
            await_steps_at(tmp_path, 2)
            assert (
                job.await_message("on 2 of 3 nodes; the spare job-0-m3 cannot be")["worldSize"] == 2
            )
            assert pod_at(job, lost_rank)[0] == "job-0-2"
        await_steps_at(tmp_path, 3)
    # Two neighbours leave at once, and take both copies of a shard with them.
    space.kubectl("scale", "tj/job", "--replicas=1")
    await_steps_at(tmp_path, 1)
    wait_until(lambda: len(job.pods()) == 1)
    (tmp_path / "finish").touch()
    status = job.await_end()

    assert (status["phase"], status["restarts"], status["disruptions"]) == ("Succeeded", 0, 1)
    assert (status["set"]["number"], status["attempt"], status["secondsRepeated"]) == (0, 3, 0)
    assert_same_run(tmp_path, layout)


@pytest.mark.timeout(420)
def test_a_lone_pod_leaves_on_notice_with_no_storage_and_repeats_nothing(
    four_nodes, space, tmp_path
):
    job = submit(space, tmp_path, "ddp")
    await_steps_at(tmp_path, 1)
    _, machine = pod_at(job, 0)
    with on_notice(four_nodes, machine):
        job.await_pods("job-0-m1")
        assert job.status()["avoidedNodes"][0]["nodeName"] == machine != pod_at(job, 0)[1]
    (tmp_path / "finish").touch()
    status = job.await_end()

    assert (status["phase"], status["attempt"], status["losses"][0]["reason"]) == (
        "Succeeded",
        1,
        "Notice",
    )
    assert_same_run(tmp_path, "ddp")


def test_a_condition_moves_a_member_and_its_name_and_a_cordon_does_not(four_nodes, space):
    def set_condition(status):
        body = f'{{"status": {{"conditions": [{{"type": "GpuMemWatch", "status": "{status}"}}]}}}}'
        four_nodes.kubectl("patch", "node", machine, "--subresource=status", "--patch", body)

    def addresses():
        slices = space.list("discovery.k8s.io/v1/endpointslices")
        return sorted(
            (end["hostname"], end["targetRef"]["name"])
            for one in slices
            for end in one["endpoints"]
        )

    job = space.submit(shell_job("job", f"echo rank $(NODE_RANK); {FOREVER}", pod=APART, nodes=2))
    job.await_attempt(0)
    (_, other), (_, machine) = pod_at(job, 0), pod_at(job, 1)
    with cordoned(four_nodes, other):
        set_condition("True")
        try:
            job.await_pods("job-0-0", "job-0-m2")
        finally:
            set_condition("False")
    assert job.await_attempt(1)["disruptions"] == 1 and "rank 1" in job.log("job-0-m2")
    wait_until(addresses, lambda found: found == [("job-0", "job-0-0"), ("job-1", "job-0-m2")])
    wait_until(lambda: "avoidedNodes" not in job.status())


def test_a_first_start_goes_ahead_and_a_short_notice_shrinks_it(four_nodes, space):
    script = f"echo at $(NODE_RANK) of $(NNODES) $(WORLD_SIZE) $(RANKWISE_TOPOLOGY); {FOREVER}"
    spec = {"nodes": 6, "processesPerNode": 2, "parallelism": {"tensor": 4}, "launch": "Node"}
    job = space.submit(shell_job("job", script, pod=APART, elastic={"waitSeconds": 5}, **spec))
    job.await_status(phase="Running", worldSize=8)
    name, machine = pod_at(job, 3)
    wait_until(
        lambda: "at 3 of 4 8 pipeline=1,data=2,sharding=1,context=1,tensor=4" in job.log(name)
    )
    with on_notice(four_nodes, machine, "cloud.google.com/impending-node-termination"):
        status = job.await_status(phase="Running", worldSize=4, sparesReady=1)
    assert (status["restarts"], status["set"]["number"]) == (0, 0)


def checked_job(check, **spec):
    return shell_job(
        "job", FOREVER, pod=APART, healthCheck={"command": ["sh", "-c", check]}, **spec
    )


def test_a_machine_that_fails_its_check_is_named_and_left(four_nodes, space):
    with sparing_node_0(four_nodes):
        job = space.submit(
            checked_job(
                "[ $RANKWISE_MACHINE != node-2 ] || { echo GPU 5 is gone; exit 1; }", nodes=3
            )
        )
        job.await_message("It avoids node-2, which failed the health check: GPU 5 is gone")
    status = job.await_status(phase="Running", readyNodes=3)
    assert {pod_at(job, rank)[1] for rank in range(3)} == {"node-0", "node-1", "node-3"}
    assert status["restarts"] == 0 and status["avoidedNodes"][0]["message"].startswith(
        "GPU 5 is gone\n"
    )
    shown = four_nodes.kubectl("rankwise", "status", "job", "--namespace", space.name)
    assert "| GPU 5 is gone" in shown.stdout


def test_a_check_that_fails_everywhere_ends_the_job(space):
    status = space.submit(checked_job("echo no such device; exit 1")).await_end()
    assert status["conditions"][-1]["reason"] == "HealthCheckFailed"
    assert "every machine that was tried (3 so far)" in status["message"]


DIVERGES = """
import rankwise
for step in range(1, 9):
    rankwise.ProcessState().report(step, loss=float("nan" if step > 4 else 1))
"""


@pytest.mark.parametrize("mode", ["InPlace", "Recreate"])
def test_a_loss_that_is_not_finite_twice_at_one_step_ends_the_job(space, mode):
    manifest = training_job(
        "job",
        host_pod_spec(["python", "-c", DIVERGES]),
        restart={"nonFiniteSteps": 2, "mode": mode},
    )
    status = space.submit(manifest).await_end()
    assert (status["conditions"][-1]["reason"], status["restarts"]) == ("NonFiniteLoss", 1)
    assert [(one["reason"], one["step"]) for one in status["failures"]] == [("NonFinite", 5)] * 2
