"""The operator against a real API server that is late, refuses or dies, and its own death."""

import datetime
import json
import random
import signal
import socket
import time

from harness.operator_process import OperatorProcess, end_pod, shell_job, start_pod
from harness.side_by_side import side_by_side
from harness.waiting import wait_until


def direct_job(name, nodes, **spec):
    return shell_job(name, "true", nodes=nodes, launch="Direct", **spec)


def names(job, number, nodes):
    return [f"{job}-{number}-{rank}" for rank in range(nodes)]


def run_set(job, number, nodes):
    wait_until(job.pods, lambda pods: set(names(job.name, number, nodes)) <= set(pods))
    for name in names(job.name, number, nodes):
        start_pod(job.space, name)
    return job.await_running(number)


def seconds(timestamp):
    return datetime.datetime.fromisoformat(timestamp).timestamp()


@side_by_side
def test_late_watches_create_exactly_n_pods(rig):
    rig.proxy.delay_watches(5)
    with rig.operator():
        job = rig.space.submit(direct_job("late", 4))
        status = run_set(job, 0, 4)
        assert len(rig.proxy.matching("POST", "/pods$")) == 4
        assert (status["attempt"], status["disruptions"]) == (0, 0)


@side_by_side
def test_a_partial_set_names_the_quota_and_gives_its_pods_back(rig):
    rig.space.create("resourcequotas", {"metadata": {"name": "q"}, "spec": {"hard": {"pods": "3"}}})
    wait_until(lambda: rig.space.get("resourcequotas", "q")["status"])
    with rig.operator("--partial-set-timeout=3"):
        job = rig.space.submit(direct_job("greedy", 4))
        job.await_message("exceeded quota")
        wait_until(lambda: "got 3 of 4 pods" in str(job.events().get("SetIncomplete")))
        wait_until(lambda: not any(name.startswith("greedy-0") for name in job.pods()))
        rig.space.delete("resourcequotas", "q")
        status = job.await_status(nodes=4)
        assert (status["phase"], status["restarts"], status["disruptions"]) == ("Pending", 0, 0)


@side_by_side
def test_bad_jobs_say_why_and_disturb_no_other(rig):
    mount = {"volumeMounts": [{"name": "absent", "mountPath": "/data"}]}
    rig.space.create("services", {"metadata": {"name": "taken"}, "spec": {"clusterIP": "None"}})
    with rig.operator():
        refused = rig.space.submit(direct_job("refused", 100, container=mount))
        unclear = rig.space.submit(shell_job("unclear", "bash run.sh", gpusPerNode=8))
        taken = rig.space.submit(direct_job("taken", 1))
        run_set(rig.space.submit(direct_job("fine", 2)), 0, 2)

        refused.await_message('volumeMounts[0].name: Not found: "absent"')
        assert unclear.await_end()["message"].startswith("spec.launch: must be set")
        taken.await_message("a Service named taken already exists")
        assert rig.pods_created() == 2
        tried = {r.json()["metadata"]["name"] for r in rig.proxy.matching("POST", "/pods$")}
        assert tried == {"refused-0-0", "fine-0-0", "fine-0-1"}


@side_by_side
def test_a_failed_delete_is_retried_and_a_stuck_pod_is_passed_over(rig):
    fault = rig.proxy.fail("DELETE", "/pods/stuck-0-0", status=500)
    with rig.operator("--stuck-pod-timeout=1"):
        job = rig.space.submit(shell_job("stuck", "true", nodes=2))
        run_set(job, 0, 2)
        end_pod(rig.space, "stuck-0-1", 137)
        # No kubelet confirms the end of stuck-0-0, so it stays Terminating.
        pods = job.await_pods("stuck-0-0", "stuck-1-0", "stuck-1-1")
        assert fault.hits == 1 and "deletionTimestamp" in pods["stuck-0-0"]["metadata"]
        assert job.status()["restarts"] == 1
        assert rig.space.get("services", "stuck")["spec"]["selector"]["rankwise.dev/set"] == "1"


@side_by_side
def test_refused_events_are_warned_of_sparingly_and_stop_no_job(rig):
    fault = rig.proxy.fail("POST", "/events", status=403, times=None, message="no events here")
    with rig.operator() as operator:
        for name in ("first", "second", "third"):
            run_set(rig.space.submit(direct_job(name, 1)), 0, 1)
        wait_until(lambda: fault.hits >= 3 and "no events here" in operator.log())
        assert operator.log().count("cannot post an Event") < fault.hits


@side_by_side
def test_a_deadline_and_a_ttl_fire_across_restarts_of_the_operator(rig):
    with rig.operator() as operator:
        job = rig.space.submit(direct_job("timed", 1, activeDeadlineSeconds=4))
        wait_until(job.pods)
        start_pod(rig.space, "timed-0-0")
        started = job.await_status(startTime=bool)["startTime"]
        operator.restart()
        status = job.await_end()
        assert "activeDeadlineSeconds" in status["message"] and status["startTime"] == started
        assert seconds(status["completionTime"]) - seconds(started) >= 4
        job.edit(ttlSecondsAfterFinished=3)
        operator.restart()
        wait_until(lambda: not rig.space.list("trainingjobs"))
        assert time.time() - seconds(status["completionTime"]) >= 3


@side_by_side
def test_lost_answers_and_broken_watches_duplicate_nothing(rig):
    for method, path in (("POST", "/pods$"), ("POST", "/services$"), ("PATCH", "/status")):
        rig.proxy.drop_answer(method, path, times=3)
    rig.proxy.fail("PATCH", "/status", status=429, retry_after=1)
    with rig.operator():
        job = rig.space.submit(direct_job("lossy", 6))
        run_set(job, 0, 6)
        # The operator learns of this deletion only from listing again.
        rig.proxy.silence_watches("/pods")
        rig.space.delete("pods", gracePeriodSeconds=0)
        rig.proxy.expire_watches()
        job.await_pods(*names("lossy", 1, 6))
        assert (rig.pods_created(), job.status()["disruptions"]) == (12, 1)


@side_by_side
def test_killing_the_operator_at_any_point_neither_duplicates_nor_leaks(rig):
    rng = random.Random(7)

    def kill_until(is_done):
        while not is_done():
            enough = len(rig.proxy.writes()) + rng.randint(1, 4)
            wait_until(lambda n=enough: len(rig.proxy.writes()) >= n or is_done())
            operator.restart()

    with rig.operator("--parallel-requests=1") as operator:
        job = rig.space.submit(direct_job("mortal", 12))
        kill_until(lambda: job.status().get("set", {}).get("state") == "Created")
        end_pod(rig.space, "mortal-0-5", 1)
        kill_until(lambda: set(job.pods()) == set(names("mortal", 1, 12)))
        status = job.await_status(nodes=12)
        assert (rig.pods_created(), status["restarts"], status["disruptions"]) == (24, 1, 0)


@side_by_side
def test_a_quiet_job_causes_no_writes_even_from_a_new_operator(rig):
    policies = "--network-policy-from-namespace=rankwise-system"
    with rig.operator("--http-port=0", "--public-metrics", policies) as operator:
        job = rig.space.submit(direct_job("quiet", 2))
        run_set(job, 0, 2)
        wait_until(lambda: "Running" in job.events())
        job.await_status(readyNodes=2)
        writes = len(rig.proxy.writes())
        operator.restart()
        wait_until(lambda: operator.log().count("probes on port") == 2)
        passes = "rankwise_reconcile_duration_seconds_count"
        wait_until(lambda: operator.http("/metrics")[1], lambda text: f"{passes} 0" not in text)
        time.sleep(2)
        assert len(rig.proxy.writes()) == writes


@side_by_side
def test_deleting_a_job_takes_its_objects_and_its_name_can_be_used_again(rig):
    flags = ("--partial-set-timeout=1", "--network-policy-from-namespace=rankwise-system")
    with rig.operator(*flags):
        job = rig.space.submit(shell_job("again", "true"))
        run_set(job, 0, 1)
        peers, operators = rig.space.get("networkpolicies", "again")["spec"]["ingress"]
        assert peers == {"from": [{"podSelector": {"matchLabels": {"rankwise.dev/job": "again"}}}]}
        assert operators["ports"] == [{"port": 29499, "protocol": "TCP"}]

        rig.space.delete("services", "again")
        wait_until(lambda: rig.space.list("services"))
        rig.space.delete("trainingjobs", "again")
        wait_until(lambda: not rig.space.list("services") and not rig.space.list("networkpolicies"))
        # Its pod stays Terminating, and holds the name that the new job's pod would take.
        job = rig.space.submit(shell_job("again", "true"))
        wait_until(lambda: "again-1-0" in job.pods())


@side_by_side
def test_progress_reaches_the_columns_and_the_metrics(rig):
    progress = {"step": 70, "totalSteps": 100, "metrics": {'train/"loss"': "0.25"}}
    progress |= {"secondsLeft": 90, "timeLeft": "1m30s", "slowestRank": 3, "dataWaitPercent": 12}
    job = rig.space.submit(direct_job("shown", 1))
    stored = {"progress": progress, "secondsLost": 1.5}
    rig.space.patch("trainingjobs", "shown/status", {"status": stored})
    with rig.operator("--http-port=0", "--public-metrics", "--log-format=json") as operator:
        run_set(job, 0, 1)
        row = rig.space.kubectl("get", "tj", "-o", "wide").stdout.splitlines()[1]
        assert row.split()[7:13] == ["70", "100", "1m30s", "1.5", "3", "12"] and "0.25" in row

        labels = f'namespace="{rig.space.name}",training_job="shown"'
        wanted = {
            'rankwise_jobs{phase="Running"} 1',
            "rankwise_pods_created_total 1",
            f"rankwise_job_step{{{labels}}} 70",
            f"rankwise_job_remaining_seconds{{{labels}}} 90",
            f"rankwise_job_lost_seconds{{{labels}}} 1.5",
            f"rankwise_job_data_wait_ratio{{{labels}}} 0.12",
            f'rankwise_job_metric{{{labels},name="train/\\"loss\\""}} 0.25',
        }
        wait_until(lambda: set(operator.http("/metrics")[1].splitlines()), wanted.issubset)
        lines = [json.loads(line) for line in operator.log().splitlines()]
        assert any(line.get("job") == f"{rig.space.name}/shown" for line in lines)


@side_by_side
def test_probes_tell_the_truth_and_outlast_idle_connections(rig):
    fault = rig.proxy.fail("GET", "/pods", status=403, times=None, message="pods is forbidden")
    with rig.operator("--http-port=0") as operator:
        wait_until(lambda: operator.http("/readyz"), lambda answer: "forbidden" in answer[1])
        assert operator.http("/readyz")[0] == 503
        fault.end()
        wait_until(lambda: operator.http("/readyz") == (200, "leading\n"))

        with rig.space.api.cluster.inside():
            idle = [socket.create_connection(("127.0.0.1", operator.port())) for _ in range(50)]
        idle[-1].sendall(b"GET /" + b"a" * 9000)
        assert (operator.http("/healthz")[0], operator.http("/other")[0]) == (200, 404)
        idle[-2].sendall(b"GET /healthz HTTP/1.1\r\nRange: bytes=" + b"1" * 8000 + b"-\r\n\r\n")
        assert idle[-2].recv(4096).startswith(b"HTTP/1.1 200")
        for connection in idle:
            connection.close()


@side_by_side
def test_a_standby_takes_over_from_a_leader_that_stops(rig):
    flags = ("--lease-namespace=rankwise-system", "--http-port=0")
    with rig.operator(*flags) as first:
        wait_until(lambda: first.http("/readyz") == (200, "leading\n"))
        with rig.operator(*flags) as second:
            job = rig.space.submit(direct_job("steady", 2))
            run_set(job, 0, 2)
            wait_until(lambda: second.http("/readyz") == (200, "standing by\n"))
            first.process.send_signal(signal.SIGTERM)
            assert first.process.wait() == 0
            # Released, so the standby does not have to wait for it to expire.
            leases = [request.json() for request in rig.proxy.matching("PUT", "/leases/")]
            assert any(not lease["spec"].get("holderIdentity") for lease in leases)
            for name in names("steady", 0, 2):
                end_pod(rig.space, name, 0)
            assert (job.await_end()["phase"], rig.pods_created()) == ("Succeeded", 2)
            second.process.send_signal(signal.SIGTERM)
            assert second.process.wait() == 0


@side_by_side
def test_a_standby_is_ready_only_while_it_reaches_its_lease(rig):
    held = {"holderIdentity": "other", "leaseDurationSeconds": 3600}
    rig.space.create("leases", {"metadata": {"name": "rankwise-operator"}, "spec": held})
    with rig.operator(f"--lease-namespace={rig.space.name}", "--http-port=0") as standby:
        # The chart gives it no right to a Lease in this namespace.
        refused = wait_until(lambda: standby.http("/readyz"), lambda got: "forbidden" in got[1])
        assert refused[0] == 503
        rig.space.kubectl("create", "role", "lease", "--verb=get", "--resource=leases")
        account = "--serviceaccount=rankwise-system:rankwise-operator"
        rig.space.kubectl("create", "rolebinding", "lease", "--role=lease", account)
        wait_until(lambda: standby.http("/readyz") == (200, "standing by\n"))
        rig.proxy.fail("GET", "/leases/", times=None)
        wait_until(lambda: standby.http("/readyz")[0] == 503)


def test_without_flags_and_across_a_restart_of_the_api_server(plane, rig):
    with OperatorProcess(plane, plane) as operator:
        job = rig.space.submit(direct_job("calm", 2))
        run_set(job, 0, 2)
        before = {pod["metadata"]["uid"] for pod in job.pods().values()}
        plane.script("cluster", "restart-api")
        rig.space.api.reconnect()
        run_set(rig.space.submit(direct_job("later", 1)), 0, 1)
        assert {pod["metadata"]["uid"] for pod in job.pods().values()} == before
        assert (job.status()["phase"], operator.process.poll()) == ("Running", None)
