"""Whole lives of jobs, with a real kubelet and the chart's operator. Pods run busybox."""

import re
import time

import pytest
from harness.api import Api
from harness.operator_process import FOREVER, IMAGE, shell_job
from harness.side_by_side import side_by_side
from harness.waiting import wait_until

OPERATOR = ("--namespace=rankwise-system", "deployment/rankwise-operator")


@pytest.fixture(scope="module")
def setting(cluster):
    return Api(cluster).temporary_namespace


def condition(status, kind):
    return next(c for c in status["conditions"] if c["type"] == kind)


@side_by_side
def test_a_node_zero_that_is_a_minute_late_uses_no_restart(space):
    gate = {"schedulingGates": [{"name": "example.com/late"}]}
    job = space.submit(shell_job("late", "true", pod=gate, nodes=2))
    job.await_message("scheduling gate example.com/late")
    job.await_pods("late-0-0", "late-0-1")
    space.patch("pods", "late-0-1", {"spec": {"schedulingGates": None}})
    job.await_status(readyNodes=1, phase="Pending")
    time.sleep(60)
    space.patch("pods", "late-0-0", {"spec": {"schedulingGates": None}})
    status = job.await_end()
    assert (status["phase"], status["attempt"], status["restarts"]) == ("Succeeded", 0, 0)


@side_by_side
def test_three_evictions_fit_in_a_limit_of_one(space):
    # Ranks exit 0 when told to stop, which must not complete the job.
    script = f"[ $RANKWISE_ATTEMPT = 3 ] && exit; {FOREVER}"
    job = space.submit(shell_job("evicted", script, nodes=2, restart={"limit": 1}))
    for attempt, pod in enumerate(["evicted-0-0", "evicted-0-1", "evicted-0-m2"]):
        job.await_attempt(attempt)
        space.evict(pod)
    status = job.await_end()
    assert (status["phase"], status["restarts"], status["disruptions"]) == ("Succeeded", 0, 3)
    assert status["secondsLost"] > 0
    assert "EvictionByEvictionAPI" in job.events()["Disrupted"][0]


@side_by_side
def test_suspend_edit_resume_scale_and_ttl(space):
    pod = {"nodeSelector": {"kubernetes.io/os": "linux"}}
    script = f"[ $WORLD_SIZE = 2 ] && exit; {FOREVER}"
    job = space.submit(shell_job("paused", script, pod=pod, ttlSecondsAfterFinished=5))
    job.await_running(0)
    job.edit(suspend=True)
    assert condition(job.await_status(phase="Suspended"), "Suspended")["status"] == "True"
    job.await_pods()

    selector = {"kubernetes.io/os": None, "kubernetes.io/hostname": "node-0"}
    job.edit(template={"spec": {"nodeSelector": selector}})
    job.edit(suspend=False)
    job.await_running(1)
    assert job.pods()["paused-1-0"]["spec"]["nodeSelector"] == {"kubernetes.io/hostname": "node-0"}

    space.kubectl("scale", "tj/paused", "--replicas=2")
    status = job.await_end()
    assert (status["phase"], status["restarts"], status["disruptions"]) == ("Succeeded", 0, 0)
    wait_until(lambda: not space.list("trainingjobs"))
    job.await_pods()


@side_by_side
def test_ranks_get_their_identity_in_a_restricted_namespace(space):
    enforce = {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}
    space.api.request("PATCH", f"/api/v1/namespaces/{space.name}", enforce)
    security = {
        "runAsNonRoot": True,
        "runAsUser": 1000,
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    shm = "`df -m /dev/shm | awk 'NR == 2 {print ($2 > 64)}'`"
    script = f"echo is $RANK/$WORLD_SIZE $(NODE_RANK) $MASTER_ADDR:$MASTER_PORT shm={shm}"
    container = {"securityContext": security, "env": [{"name": "MASTER_PORT", "value": "4000"}]}
    job = space.submit(
        shell_job("ranks", script, container=container, nodes=2, gpusPerNode=2, launch="Ranks")
    )
    space.kubectl("wait", "tj/ranks", "--for=condition=Complete", "--timeout=150s")

    pods = job.pods()
    master = pods["ranks-0-0"]["metadata"]["annotations"]["rankwise.dev/master-ip"]
    lines = re.findall(r"\] is (.*)", job.log("ranks-0-0") + job.log("ranks-0-1"))
    assert sorted(lines) == [f"{rank}/4 {rank // 2} {master}:4000 shm=1" for rank in range(4)]
    limits = pods["ranks-0-1"]["spec"]["containers"][0]["resources"]["limits"]
    assert limits == {"nvidia.com/gpu": "2"}
    header, row = space.kubectl("get", "tj").stdout.splitlines()
    assert header.split()[:5] == ["NAME", "PHASE", "NODES", "READY", "RESTARTS"]
    assert row.split()[:5] == ["ranks", "Succeeded", "2", "0", "0"]


@side_by_side
def test_direct_pods_find_the_master_by_name_and_the_first_to_fail_is_named(space):
    script = """
        [ $RANKWISE_ATTEMPT = 1 ] && exit
        case $RANK in
          0) nc -l -p $MASTER_PORT; sleep 2; exit 1;;
          1) trap 'exit 1' TERM; sleep 1000 & wait;;
          2) until echo | nc $MASTER_ADDR $MASTER_PORT; do sleep 0.5; done
             echo out of luck; exit 3;;
        esac"""
    status = space.submit(shell_job("direct", script, nodes=3, launch="Direct")).await_end()
    assert (status["phase"], status["restarts"], status["launch"]) == ("Succeeded", 1, "Direct")
    [failure] = status["failures"]
    assert (failure["rank"], failure["exitCode"], failure["nodeName"]) == (2, 3, "node-0")
    assert "out of luck" in failure["logTail"]


@side_by_side
def test_when_restarts_run_out_the_failed_pod_and_its_log_stay(space):
    script = f"if [ $RANK = 1 ]; then echo bad batch $RANKWISE_ATTEMPT; exit 5; fi; {FOREVER}"
    restart = {"limit": 1, "mode": "Recreate"}
    job = space.submit(shell_job("doomed", script, nodes=2, restart=restart))
    status = job.await_end()
    assert condition(status, "Failed")["reason"] == "RestartLimitExceeded"
    assert status["message"].endswith("(pod doomed-1-1 on node-0) exited with code 5: bad batch 1")
    assert (status["restarts"], [f["attempt"] for f in status["failures"]]) == (1, [0, 1])
    assert "bad batch 1" in job.log("doomed-1-1")
    assert not any(name.startswith("doomed-0") for name in job.pods())


@side_by_side
def test_a_fatal_code_of_a_launcher_ends_the_job(space):
    spec = {"launch": "Node", "processesPerNode": 4, "restart": {"fatalExitCodes": [42]}}
    job = space.submit(shell_job("fatal", "echo once with $PET_NPROC_PER_NODE; exit 42", **spec))
    status = job.await_end()
    assert (condition(status, "Failed")["reason"], status["restarts"]) == ("FatalExitCode", 0)
    assert re.findall(r"(?m)^once with (\d)", job.log("fatal-0-0")) == ["4"]


@side_by_side
def test_a_sidecar_that_never_exits_neither_delays_the_end_nor_holds_the_gpu(space):
    sidecar = {"name": "sidecar", "image": IMAGE, "command": ["sh", "-c", FOREVER]}
    manifest = shell_job("sidecar", "echo trained", pod={"containers": [sidecar]}, gpusPerNode=1)
    job = space.submit(manifest)
    assert job.await_end()["phase"] == "Succeeded"
    wait_until(lambda: job.pods()["sidecar-0-0"]["status"]["phase"] in ("Succeeded", "Failed"))
    log = space.api.request("GET", space.path("pods", "sidecar-0-0/log?container=trainer"))
    assert b"trained" in log
    assert job.status()["phase"] == "Succeeded"


@side_by_side
def test_a_pod_held_by_a_finalizer_is_replaced(space):
    job = space.submit(shell_job("held", f"[ $RANKWISE_ATTEMPT = 1 ] && exit; {FOREVER}"))
    job.await_running(0)
    space.patch("pods", "held-0-0", {"metadata": {"finalizers": ["example.com/hold"]}})
    try:
        space.delete("pods", "held-0-0")
        assert job.await_end()["phase"] == "Succeeded"
        assert set(job.pods()) == {"held-0-0", "held-1-0"}
    finally:
        space.patch("pods", "held-0-0", {"metadata": {"finalizers": None}})


@side_by_side
def test_an_oom_kill_is_named(space):
    hog = {"resources": {"limits": {"memory": "32Mi"}}}
    script = "exec dd if=/dev/zero of=/dev/null bs=200M count=1"
    manifest = shell_job("oom", script, container=hog, restart={"limit": 0}, launch="Direct")
    assert "OOMKilled" in space.submit(manifest).await_end()["message"]


@side_by_side
def test_a_waiting_job_says_why(space):
    large = space.submit(shell_job("large", "true", gpusPerNode=64, launch="Ranks"))
    absent = {"image": "testbed.local/absent:1", "imagePullPolicy": "Never"}
    no_image = space.submit(shell_job("no-image", "true", container=absent, launch="Direct"))
    large.await_message("Insufficient nvidia.com/gpu")
    no_image.await_message("cannot pull testbed.local/absent:1")
    wait_until(lambda: "Unschedulable" in large.events() and "ImagePull" in no_image.events())


@side_by_side
def test_a_probe_or_hook_that_always_fails_is_charged_and_named(space):
    fails = {"exec": {"command": ["sh", "-c", "sleep 1; false"]}}
    probe = {**fails, "periodSeconds": 1, "failureThreshold": 1, "timeoutSeconds": 5}
    culprits = {
        "liveness": {"livenessProbe": probe},
        "postStart": {"lifecycle": {"postStart": fails}},
    }
    jobs = {
        name: space.submit(
            shell_job(name.lower(), FOREVER, container=container, restart={"limit": 1})
        )
        for name, container in culprits.items()
    }
    for name, job in jobs.items():
        status = job.await_end()
        assert (status["phase"], status["restarts"], status["disruptions"]) == ("Failed", 1, 0)
        assert name in status["message"]


@side_by_side
def test_a_hung_init_container_and_a_crashing_sidecar_are_named(space):
    hung = {"name": "fetch", "image": IMAGE, "command": ["sh", "-c", FOREVER]}
    crashing = {**hung, "command": ["false"], "restartPolicy": "Always"}
    crashing["startupProbe"] = {"exec": {"command": ["false"]}}
    first = space.submit(shell_job("hung", "true", pod={"initContainers": [hung]}))
    second = space.submit(shell_job("crashing", "true", pod={"initContainers": [crashing]}))
    first.await_message("init container fetch, which has run since")
    second.await_message("sidecar fetch, which keeps exiting, last with code 1")


@side_by_side
def test_a_pod_that_loses_its_label_gets_it_back_and_has_no_twin(space):
    job = space.submit(shell_job("stray", FOREVER))
    job.await_running(0)
    space.kubectl("label", "pod/stray-0-0", "rankwise.dev/job-")
    job.await_pods("stray-0-0")
    assert (len(space.list("pods")), job.status()["disruptions"]) == (1, 0)


@side_by_side
def test_past_its_deadline_a_job_keeps_its_last_output(space):
    job = space.submit(shell_job("overdue", f"echo at step 7; {FOREVER}"))
    job.await_running(0)
    wait_until(lambda: "at step 7" in job.log("overdue-0-0"))
    job.edit(activeDeadlineSeconds=1)
    [failure] = job.await_status(phase="Failed", failures=bool)["failures"]
    assert (failure["reason"], failure["logTail"]) == ("DeadlineExceeded", "at step 7")
    assert "at step 7" in job.log("overdue-0-0")


@side_by_side
def test_logs_say_when_the_kubelet_has_rotated_the_start_away(space):
    def logs(name):
        return space.api.cluster.run("kubectl-rankwise", "-n", space.name, "logs", name)

    flood = "awk 'BEGIN {for (i = 0; i < 1500; i++) printf \"%10000d\\n\", i}'"
    space.submit(shell_job("flood", f"{flood}; {FOREVER}"))
    space.submit(shell_job("trickle", "echo all")).await_end()
    assert "are gone" not in logs("trickle").stderr
    wait_until(lambda: "are gone" in logs("flood").stderr)


def test_training_and_its_budget_outlive_the_operator(cluster, setting):
    script = f"[ $RANKWISE_ATTEMPT = 2 ] && exit; echo $$$$ >/dev/shm/pid; {FOREVER}"
    crash = "until [ -s /dev/shm/pid ]; do sleep 0.1; done; p=`cat /dev/shm/pid`; rm /dev/shm/pid"
    crash = ("exec", "alone-0-0", "--", "sh", "-c", f"{crash}; kill -KILL $p")
    with setting() as space:
        job = space.submit(shell_job("alone", script))
        job.await_running(0)
        space.kubectl(*crash)
        job.await_status(restarts=1, attempt=1, phase="Running")  # from a live report

        cluster.kubectl("scale", *OPERATOR, "--replicas=0")
        try:
            cluster.kubectl("wait", "--for=delete", "pods", "--all", OPERATOR[0], "--timeout=90s")
            space.kubectl(*crash, check=False)  # the pod may end before kubectl does
            wait_until(lambda: job.pods()["alone-0-0"]["status"]["phase"] == "Succeeded")
            assert job.status()["restarts"] == 1
        finally:
            cluster.kubectl("scale", *OPERATOR, "--replicas=1")
        status = job.await_end()
        assert (status["phase"], status["restarts"], len(status["failures"])) == ("Succeeded", 2, 2)
        assert list(job.pods()) == ["alone-0-0"]
