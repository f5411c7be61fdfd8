"""What the operator writes for Kueue, Volcano and coscheduling. None of their controllers runs.

Each test runs against minimal CRDs of our own, and again against the projects' real ones if
RANKWISE_PEER_CRDS names a folder that holds them, under the names in PEERS.
"""

import json
import os
from pathlib import Path

import pytest
import yaml
from harness.api import Api
from harness.operator_process import end_pod, shell_job
from harness.waiting import wait_until

WORKLOADS = "kueue.x-k8s.io/v1beta2/workloads"
VOLCANO = "scheduling.volcano.sh/v1beta1/podgroups"
COSCHEDULING = "scheduling.x-k8s.io/v1alpha1/podgroups"
PEERS = {
    WORKLOADS: "kueue.x-k8s.io_workloads.yaml",
    VOLCANO: "scheduling.volcano.sh_podgroups.yaml",
    COSCHEDULING: "scheduling.x-k8s.io_podgroups.yaml",
}


def minimal_crd(resource):
    group, version, plural = resource.split("/")
    kind = "Workload" if plural == "workloads" else "PodGroup"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": f"{plural}.{group}",
            "annotations": {"api-approved.kubernetes.io": "unapproved, for a test"},
        },
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
        },
    }


@pytest.fixture(scope="module", params=["minimal", "real"])
def peers(request, plane):
    if request.param == "minimal":
        crds = [minimal_crd(resource) for resource in PEERS]
    elif folder := os.environ.get("RANKWISE_PEER_CRDS"):
        crds = [yaml.load((Path(folder) / n).read_text(), yaml.CSafeLoader) for n in PEERS.values()]
    else:
        pytest.skip("RANKWISE_PEER_CRDS does not name a folder with the peers' real CRDs")
    items = json.dumps({"apiVersion": "v1", "kind": "List", "items": crds})
    plane.kubectl("create", "-f", "-", input=items)
    for resource in PEERS:
        Api(plane).await_served(resource)
    yield
    plane.kubectl("delete", "-f", "-", input=items)


def test_a_missing_scheduler_is_named(rig):
    with rig.operator():
        job = rig.space.submit(shell_job("gang", "true", scheduling={"gang": "Volcano"}))
        job.await_message("is Volcano installed?")
        assert not job.pods()


@pytest.mark.parametrize("gang", ["Volcano", "Coscheduling"])
def test_each_set_has_a_pod_group_until_it_ends(peers, rig, gang):
    is_volcano = gang == "Volcano"
    resource = VOLCANO if is_volcano else COSCHEDULING
    queue = {"queue": "team"} if is_volcano else {}
    with rig.operator():
        manifest = shell_job("gang", "true", nodes=2, scheduling={"gang": gang, **queue})
        job = rig.space.submit(manifest)
        for number, nodes in enumerate((2, 3)):
            job.edit(nodes=nodes)
            pod = job.await_pods(*(f"gang-{number}-{r}" for r in range(nodes)))[f"gang-{number}-0"]
            [group] = rig.space.list(resource)
            # A field that the schema does not know would have been dropped.
            assert group["spec"].items() >= {"minMember": nodes, **queue}.items()
            assert group["metadata"]["ownerReferences"][0]["name"] == "gang"
            if is_volcano:
                name = pod["metadata"]["annotations"]["scheduling.k8s.io/group-name"]
                assert pod["spec"]["schedulerName"] == "volcano"
            else:
                name = pod["metadata"]["labels"]["scheduling.x-k8s.io/pod-group"]
            assert name == group["metadata"]["name"]
        job.await_message(f"waiting for {gang}")
        for name in job.pods():
            end_pod(rig.space, name, 0)
        wait_until(lambda: not rig.space.list(resource))


def test_kueues_quota_is_freed_on_every_way_out(peers, rig):
    def admit(name):
        """Does what Kueue's webhook and controller would, and returns the pod."""
        pod = wait_until(lambda: job.pods().get(name))
        group = pod["metadata"]["labels"]["kueue.x-k8s.io/pod-group-name"]
        template = {"spec": {"containers": [{"name": "trainer"}]}}
        spec = {"podSets": [{"name": "main", "count": 1, "template": template}]}
        workload = {"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "Workload", "spec": spec}
        rig.space.create(WORKLOADS, {**workload, "metadata": {"name": group}})
        # Until then, a pod that is deleted is simply made again, for the same Workload.
        job.await_status(set=lambda record: record["state"] == "Created")
        return pod

    def await_release():
        wait_until(lambda: not rig.space.list(WORKLOADS))

    gate = {"schedulingGates": [{"name": "kueue.x-k8s.io/admission"}]}
    manifest = shell_job("queued", "true", pod=gate, launch="Direct", restart={"limit": 1})
    manifest["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": "team"}
    # The test then sees each pod before the operator does.
    rig.proxy.delay_answer("POST", "/pods$", 0.3, times=None)
    with rig.operator():
        job = rig.space.submit(manifest)
        admit("queued-0-0")
        job.await_message("waiting for Kueue to admit it from queue team")
        job.edit(suspend=True)
        job.await_message("nothing will resume it")
        await_release()

        job.edit(suspend=False)
        admit("queued-1-0")
        end_pod(rig.space, "queued-1-0", 1)
        await_release()
        admit("queued-2-0")
        rig.space.delete("pods", "queued-2-0")
        await_release()

        # Deleting this Workload would take the failed pod along. The annotation makes Kueue
        # finish it instead, as it does when the job is deleted.
        pod = admit("queued-3-0")
        end_pod(rig.space, "queued-3-0", 1)
        job.await_status(phase="Failed", set=lambda record: record["state"] == "Ended")
        assert pod["metadata"]["annotations"]["kueue.x-k8s.io/retriable-in-group"] == "false"
        assert list(job.pods()) == ["queued-3-0"] and len(rig.space.list(WORKLOADS)) == 1
