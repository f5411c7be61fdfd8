"""Each example, through every kind of loss in one run. `make test-losses` runs this."""

import os
import time

import pytest
from harness.examples import cpp_job, finish, pytorch_job
from harness.machines import apart, await_all_nodes, cut_off, dead
from harness.waiting import wait_until

import rankwise

pytestmark = [
    pytest.mark.skipif(
        not os.environ.get("RANKWISE_TEST_LOSSES"), reason="slow: see make test-losses"
    ),
    pytest.mark.timeout(900),
]
OFF_NODE_0 = {
    "matchExpressions": [
        {"key": "kubernetes.io/hostname", "operator": "NotIn", "values": ["node-0"]}
    ]
}


def submit(namespace, make_job, checkpoints):
    job = make_job(namespace.cluster, checkpoints)
    job["metadata"]["name"] = checkpoints.name
    pod = job["spec"]["template"]["spec"]
    pod["containers"][0]["command"] += ["--checkpoint-every", "25", "--epochs", "8"]
    pod |= apart({"rankwise.dev/job": checkpoints.name})
    pod["affinity"]["nodeAffinity"] = {
        "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [OFF_NODE_0]}
    }
    namespace.apply(job)


class Disturbed:
    def __init__(self, namespace, checkpoints):
        self.namespace, self.checkpoints, self.run = namespace, checkpoints, -1

    def await_save_of_next_run(self):
        latest = rankwise.Checkpoints.find_latest
        self.run = wait_until(
            lambda: latest(self.checkpoints), lambda c: c and c.run > self.run, 150
        ).run

    def node(self, node_rank):
        return self.namespace.live_pod("disturbed", node_rank)["spec"]["nodeName"]

    def delete(self, node_rank):
        name = self.namespace.live_pod("disturbed", node_rank)["metadata"]["name"]
        self.namespace.kubectl("delete", "pod", name, "--wait=false")

    def set_spares(self, count):
        self.namespace.kubectl(
            "patch", "tj/disturbed", "--type=merge", f'-p={{"spec": {{"spares": {count}}}}}'
        )

    def await_status(self, accept):
        wait_until(lambda: self.namespace.status("disturbed"), accept)


@pytest.mark.parametrize("make_job", [cpp_job, pytorch_job])
def test_lost_pods_and_machines_change_no_bit(four_nodes, wide_namespace, tmp_path, make_job):
    submit(wide_namespace, make_job, tmp_path / "calm")
    _, _, expected = finish(wide_namespace, "calm")
    submit(wide_namespace, make_job, tmp_path / "disturbed")
    job = Disturbed(wide_namespace, tmp_path / "disturbed")
    job.set_spares(1)
    job.await_save_of_next_run()

    job.await_status(lambda status: status.get("sparesReady"))
    with dead(four_nodes, job.node(1)):
        job.await_save_of_next_run()
        job.set_spares(0)

    with cut_off(four_nodes, job.node(0), job.node(1)):
        time.sleep(10)
    job.await_save_of_next_run()

    for node_rank in (1, 0):
        job.delete(node_rank)
        job.await_save_of_next_run()

    await_all_nodes(four_nodes)
    with dead(four_nodes, job.node(0)):
        job.await_save_of_next_run()

    job.delete(1)
    job.await_status(lambda status: status["disruptions"] == 5)
    job.delete(0)

    status, _, weights = finish(wide_namespace, "disturbed")
    assert weights == expected
    assert (status["restarts"], status["disruptions"]) == (0, 6)
    reasons = [loss["reason"] for loss in status["losses"]]
    assert reasons[:5] == ["Silent", "Deleted", "Deleted", "Silent", "Deleted"]
