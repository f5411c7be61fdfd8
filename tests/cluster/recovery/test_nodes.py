"""Losing real machines, with default tolerations."""

import time

import pytest
from harness.cluster_processes import processes_of_pod
from harness.machines import apart, cut_off, dead, sparing_node_0
from harness.toy_job import ToyJob
from harness.waiting import wait_until

pytestmark = pytest.mark.timeout(360)


@pytest.fixture
def start_job(wide_namespace, tmp_path):
    def start(name, nodes, limit=0, spares=0):
        spec = {"nodes": nodes, "spares": spares, "restart": {"limit": limit}}
        with sparing_node_0(wide_namespace.cluster):
            job = ToyJob(
                wide_namespace, tmp_path / name, 2000, apart({"rankwise.dev/job": name}), **spec
            )
            job.await_save()
            wait_until(lambda: job.status().get("sparesReady", 0) == spares)
        return job

    return start


def node_of(job, node_rank):
    return job.namespace.live_pod(job.name, node_rank)["spec"]["nodeName"]


def assert_replaced_without_charge(job, node, *reasons):
    status = job.finish_unharmed()
    assert (status["set"]["number"], status["restarts"], status["disruptions"]) == (0, 0, 1)
    [loss] = status["losses"]
    assert loss["nodeName"] == node and loss["reason"] in reasons
    return loss


def test_a_drain_saves_and_moves_one_pod(four_nodes, start_job):
    job = start_job("drained", nodes=2)
    node, run = node_of(job, 1), job.latest().run

    four_nodes.kubectl("drain", node, "--delete-emptydir-data", "--timeout=120s")

    job.await_save(after_run=run)
    four_nodes.kubectl("uncordon", node)
    assert_replaced_without_charge(job, node, "EvictionByEvictionAPI")


@pytest.mark.parametrize(("node_rank", "spares"), [(0, 0), (1, 1)])
def test_a_job_outlives_a_dead_machine(four_nodes, start_job, node_rank, spares):
    job = start_job("bereaved", nodes=2, spares=spares)
    node, run = node_of(job, node_rank), job.latest().run

    with dead(four_nodes, node):
        job.await_save(after_run=run)
        loss = assert_replaced_without_charge(job, node, "Silent")

    assert loss["replacement"] == "bereaved-0-m2"


def test_a_reboot_is_not_charged(four_nodes, start_job):
    job = start_job("rebooted", nodes=2)
    job.namespace.kubectl(
        "patch", "tj/rebooted", "--type=merge", '-p={"spec": {"restart": {"silenceSeconds": 600}}}'
    )
    node, run = node_of(job, 1), job.latest().run

    with dead(four_nodes, node):
        pass

    job.await_save(after_run=run)
    assert_replaced_without_charge(job, node, "NodeRestarted")


def test_a_network_that_fails_for_ten_seconds_costs_no_pod(four_nodes, start_job):
    job = start_job("patient", nodes=2)
    run = job.latest().run

    with cut_off(four_nodes, node_of(job, 0), node_of(job, 1)):
        time.sleep(10)

    job.await_save(after_run=run)
    status = job.finish_unharmed()
    assert (status["attempt"], status["restarts"], status["disruptions"]) == (1, 0, 0)


def test_ranks_behind_a_partition_cannot_overtake_their_successors(four_nodes, start_job):
    # One pod needs no peer, so behind the partition it goes on saving, and may restart its ranks.
    alone, three = start_job("alone", nodes=1, limit=3), start_job("three", nodes=3)
    pod = alone.namespace.live_pod("alone", 0)
    node, old_run, run_of_three = pod["spec"]["nodeName"], alone.latest().run, three.latest().run

    def cut_off_processes():
        return [p for p in processes_of_pod(four_nodes, pod) if "RANKWISE_TOKEN" in p.variables]

    with cut_off(four_nodes, node):
        assert cut_off_processes()
        three.await_save(after_run=run_of_three)
        new_run = alone.await_save(after_run=old_run).run
        wait_until(cut_off_processes, lambda found: not found)
        assert alone.latest().run == new_run

    wait_until(lambda: len(alone.namespace.pods("alone")) == 1)
    status = alone.finish_unharmed()
    assert (status["restarts"], status["disruptions"]) == (0, 1)
    assert_replaced_without_charge(three, node, "Silent")
