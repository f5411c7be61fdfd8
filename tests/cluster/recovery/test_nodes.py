"""Losing real nodes. Jobs start on node-1 and node-2, and node-0 is the spare."""

import pytest
from harness.cluster_processes import processes_of_pod
from harness.toy_job import ToyJob
from harness.waiting import wait_until

pytestmark = pytest.mark.timeout(360)


def placement(name):
    own_pods = {"matchLabels": {"rankwise.dev/job": name}}
    apart = {"labelSelector": own_pods, "topologyKey": "kubernetes.io/hostname"}
    return {
        "affinity": {
            "podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}
        },
        # Kubernetes otherwise leaves a silent node's pods for five minutes.
        "tolerations": [
            {"key": "node.kubernetes.io/unreachable", "effect": "NoExecute", "tolerationSeconds": 0}
        ],
    }


@pytest.fixture
def start_job(wide_namespace, tmp_path):
    def start(name, nodes, limit=0):
        wide_namespace.cluster.kubectl("cordon", "node-0")
        job = ToyJob(
            wide_namespace,
            tmp_path / name,
            2000,
            placement(name),
            nodes=nodes,
            restart={"limit": limit},
        )
        job.await_save()
        wide_namespace.cluster.kubectl("uncordon", "node-0")
        return job

    return start


def node_of(job, node_rank):
    return job.namespace.live_pod(job.name, node_rank)["spec"]["nodeName"]


def assert_moved_without_charge(job, lost_node):
    status = job.finish_unharmed()
    assert node_of(job, 0) != lost_node
    assert status.get("restarts", 0) == 0
    assert status["disruptions"] >= 1


def test_a_drain_saves_and_moves_the_job(three_nodes, start_job):
    job = start_job("drained", nodes=2)
    node, run = node_of(job, 1), job.latest().run

    three_nodes.kubectl("drain", node, "--delete-emptydir-data", "--timeout=120s")

    job.await_save(after_run=run)
    assert_moved_without_charge(job, node)
    three_nodes.kubectl("uncordon", node)


@pytest.mark.parametrize("node_rank", [0, 1], ids=["the coordinator's", "another"])
def test_a_job_outlives_a_dead_node(three_nodes, start_job, node_rank):
    job = start_job("bereaved", nodes=2)
    node, run = node_of(job, node_rank), job.latest().run

    three_nodes.script("cluster", "node", "kill", node)

    try:
        job.await_save(after_run=run)
        assert_moved_without_charge(job, node)
    finally:
        three_nodes.script("cluster", "node", "start", node)


def test_ranks_behind_a_partition_cannot_overtake_their_successors(three_nodes, start_job):
    # One pod needs no peer, so behind the partition it goes on saving, and may restart its ranks.
    alone, pair = start_job("alone", nodes=1, limit=3), start_job("pair", nodes=2)
    pod, old_run, pair_run = (
        alone.namespace.live_pod("alone", 0),
        alone.latest().run,
        pair.latest().run,
    )
    node = pod["spec"]["nodeName"]

    def cut_off_processes():
        return [p for p in processes_of_pod(three_nodes, pod) if "RANKWISE_TOKEN" in p.variables]

    three_nodes.script("cluster", "node", "cut", node)
    try:
        assert cut_off_processes()
        new_run = alone.await_save(after_run=old_run).run
        pair.await_save(after_run=pair_run)
        wait_until(cut_off_processes, lambda found: not found)
        assert alone.latest().run == new_run
    finally:
        three_nodes.script("cluster", "node", "heal", node)

    wait_until(lambda: alone.namespace.pods("alone"), lambda pods: len(pods) == 1)
    assert_moved_without_charge(alone, node)
    assert_moved_without_charge(pair, node)
