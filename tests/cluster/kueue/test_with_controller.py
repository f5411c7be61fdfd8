"""Jobs under Kueue's own controller and webhooks, with a real kubelet. See docs/queues.md."""

import base64
import json
import os
import subprocess
from pathlib import Path

import pytest
import yaml
from harness.api import Api
from harness.operator_process import FOREVER, shell_job
from harness.waiting import wait_until

MANAGER, SOURCE = os.environ.get("KUEUE_MANAGER"), os.environ.get("KUEUE_SOURCE")
pytestmark = pytest.mark.skipif(not (MANAGER and SOURCE), reason="needs Kueue: see make test-kueue")

GROUP = "kueue.x-k8s.io/v1beta2"
# Kueue wants a certificate at this path even when it serves no metrics.
LINK = "mount -t tmpfs t /etc && mkdir -p /etc/kueue/metrics && ln -s $PWD /etc/kueue/metrics/certs"
WITH_OWN_ETC = ("unshare", "--mount", "sh", "-c", f'{LINK} && exec "$@"', "sh")


def apply(cluster, *objects, check=True):
    items = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    return cluster.kubectl("apply", "--server-side", "-f", "-", input=items, check=check)


def make_certificate(folder):
    command = (
        "openssl req -x509 -newkey rsa:2048 -nodes -keyout tls.key -out tls.crt -subj /CN=kueue"
    )
    subprocess.run(
        [*command.split(), "-addext", "subjectAltName=IP:127.0.0.1"],
        cwd=folder,
        check=True,
        capture_output=True,
    )
    return base64.b64encode((folder / "tls.crt").read_bytes()).decode()


def webhooks_on_loopback(authority):
    for group in yaml.safe_load_all(
        (Path(SOURCE) / "config/components/webhook/manifests.yaml").read_text()
    ):
        group["webhooks"] = [
            hook
            for hook in group["webhooks"]
            if hook["name"][1:].startswith(("pod.", "workload.", "clusterqueue."))
        ]
        for hook in group["webhooks"]:
            url = f"https://127.0.0.1:9443{hook['clientConfig']['service']['path']}"
            hook["clientConfig"] = {"url": url, "caBundle": authority}
        yield group


@pytest.fixture(scope="module")
def kueue(start_cluster, tmp_path_factory):
    folder = tmp_path_factory.mktemp("kueue")
    authority = make_certificate(folder)
    configuration = {
        "apiVersion": "config.kueue.x-k8s.io/v1beta2",
        "kind": "Configuration",
        "health": {"healthProbeBindAddress": "127.0.0.1:8091"},
        "metrics": {"bindAddress": "0"},
        "webhook": {"host": "127.0.0.1", "port": 9443, "certDir": str(folder)},
        "internalCertManagement": {"enable": False},
        "leaderElection": {"leaderElect": False},
        "integrations": {"frameworks": ["pod"]},
        "featureGates": {"VisibilityOnDemand": False},
    }
    (folder / "kueue.json").write_text(json.dumps(configuration))
    with start_cluster("kueue") as cluster, (folder / "log").open("w") as log:
        cluster.script("deploy", "operator")
        cluster.kubectl("apply", "--server-side", "-f", f"{SOURCE}/config/components/crd/bases")
        cluster.kubectl("wait", "--for=condition=Established", "crd", "--all")
        command = cluster.command(*WITH_OWN_ETC, MANAGER, "--config=kueue.json")
        manager = subprocess.Popen(command, cwd=folder, env=cluster.env, stdout=log, stderr=log)
        try:
            apply(cluster, *webhooks_on_loopback(authority))
            apply(
                cluster,
                {"apiVersion": GROUP, "kind": "ResourceFlavor", "metadata": {"name": "any"}},
            )
            yield Api(cluster)
        finally:
            manager.kill()
            manager.wait()


@pytest.fixture
def space(kueue):
    """A namespace whose queue covers two GPUs and nothing else."""
    space = kueue.new_namespace()
    flavor = {"name": "any", "resources": [{"name": "nvidia.com/gpu", "nominalQuota": 2}]}
    spec = {
        "namespaceSelector": {},
        "resourceGroups": [{"coveredResources": ["nvidia.com/gpu"], "flavors": [flavor]}],
    }
    queue = {
        "apiVersion": GROUP,
        "kind": "ClusterQueue",
        "metadata": {"name": space.name},
        "spec": spec,
    }
    wait_until(lambda: apply(kueue.cluster, queue, check=False), lambda done: done.returncode == 0)
    local = {"apiVersion": GROUP, "kind": "LocalQueue", "metadata": {"name": "team"}}
    space.create(f"{GROUP}/localqueues", {**local, "spec": {"clusterQueue": space.name}})
    yield space
    space.remove()


def submit(space, name, script, labels=None, **spec):
    manifest = shell_job(name, script, gpusPerNode=1, **{"nodes": 2, **spec})
    manifest["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": "team", **(labels or {})}
    return space.submit(manifest)


def reason_of(status):
    return next(c["reason"] for c in status["conditions"] if c["type"] == "Failed")


def test_jobs_take_turns_in_a_queue_of_gpus_alone(space):
    first = submit(space, "first", FOREVER)
    first.await_running(0)
    failing = submit(space, "failing", "exit 3", restart={"limit": 0})
    failing.await_message("waiting for Kueue")
    first.edit(suspend=True)
    assert failing.await_end()["phase"] == "Failed" and len(failing.pods()) == 2
    assert submit(space, "last", "true").await_end()["phase"] == "Succeeded"


def test_a_time_limit_ends_the_job_and_frees_its_quota(space):
    job = submit(space, "timed", FOREVER, {"kueue.x-k8s.io/max-exec-time-seconds": "10"})
    status = job.await_end()
    assert (reason_of(status), status["set"]["number"]) == ("DeadlineExceeded", 0)
    assert submit(space, "next", "true").await_end()["phase"] == "Succeeded"
    wait_until(lambda: not job.pods())


def test_a_spare_counts_in_the_quota_and_takes_over_within_it(space):
    job = submit(space, "job", FOREVER, nodes=1, spares=1)
    job.await_status(sparesReady=1)
    waiting = submit(space, "waiting", "true", nodes=1)
    waiting.await_message("waiting for Kueue")
    space.delete("pods", "job-0-0")
    job.await_attempt(1)
    job.await_pods("job-0-m1", "job-0-m2")
    job.await_status(sparesReady=1)
    assert waiting.status()["phase"] == "Pending"
    job.edit(suspend=True)
    assert waiting.await_end()["phase"] == "Succeeded"


def test_replacements_keep_the_admission_and_a_deactivation_is_final(space):
    job = submit(space, "job", FOREVER)
    job.await_attempt(0)
    [workload] = space.list(f"{GROUP}/workloads")
    waiting = submit(space, "waiting", "true")
    waiting.await_message("waiting for Kueue")
    space.delete("pods", "job-0-1")
    job.await_attempt(1)
    space.kubectl("exec", "job-0-0", "--", "kill", "1", check=False)
    assert job.await_attempt(2)["set"]["number"] == 0
    job.await_pods("job-0-m2", "job-0-m3")
    assert waiting.status()["phase"] == "Pending"
    kept = space.get(f"{GROUP}/workloads", workload["metadata"]["name"])
    assert kept["metadata"]["uid"] == workload["metadata"]["uid"]

    space.patch(f"{GROUP}/workloads", workload["metadata"]["name"], {"spec": {"active": False}})
    assert reason_of(job.await_end()) == "Deactivated"


def test_an_elastic_job_starts_at_its_minimum_and_follows_the_quota(space):
    def workloads():
        return [one["metadata"]["name"] for one in space.list(f"{GROUP}/workloads")]

    other = submit(space, "other", FOREVER, nodes=1)
    other.await_running(0)
    job = submit(space, "job", FOREVER, nodes=3, elastic={"waitSeconds": 0})
    job.await_message("on 1 of 3 nodes; waiting for Kueue")
    other.edit(suspend=True)
    job.await_message("on 2 of 3 nodes; waiting for Kueue")

    space.delete("pods", "job-0-m1")
    job.await_status(disruptions=1, worldSize=2, phase="Running")
    job.edit(nodes=1)
    job.await_pods("job-0-0")
    wait_until(workloads, lambda names: len(names) == 1)
    job.edit(nodes=2)
    job.await_status(worldSize=2, phase="Running")

    urgent = {"apiVersion": GROUP, "kind": "WorkloadPriorityClass", "metadata": {"name": "urgent"}}
    apply(space.api.cluster, urgent | {"value": 100})
    preempts = '{"spec": {"preemption": {"withinClusterQueue": "LowerPriority"}}}'
    space.kubectl("patch", "clusterqueue", space.name, "--type=merge", "--patch", preempts)
    first = submit(space, "first", FOREVER, {"kueue.x-k8s.io/priority-class": "urgent"}, nodes=1)
    first.await_running(0)
    job.await_message("on 1 of 2 nodes; waiting for Kueue")
    first.edit(suspend=True)
    status = job.await_status(worldSize=2, phase="Running")
    assert (status["set"]["number"], status["restarts"]) == (0, 0)
    job.edit(suspend=True)
    wait_until(workloads, lambda names: not names)
