"""What the agent tells the operator, and launchers under it."""

import os
import signal
import socket

import pytest
from harness.launches import RANKWISE, await_coordinator

FAILS_ON_RANK_1 = ["sh", "-c", '[ $RANK = 1 ] && { seq 3000; echo "oops"; exit 3; }; sleep 600']


@pytest.mark.parametrize(
    ("flags", "outcome", "attempt", "restarts"),
    [
        (["--restarts=2"], "failed", 8, 3),
        (["--restarts=3"], "failed", 7, 3),
        (["--restarts=1", "--recreate"], "recreate", 7, 2),
    ],
)
def test_every_pod_reports_the_shared_budget(launches, flags, outcome, attempt, restarts):
    flags = [*flags, "--max-restarts=3", "--report-bytes=1000", "--"]
    for pod in launches.pods(2, *flags, *FAILS_ON_RANK_1, env={"RANKWISE_ATTEMPT": 7}):
        pod.finish(3)
        report = pod.report()
        assert (report["outcome"], report["attempt"], report["restarts"]) == (
            outcome,
            attempt,
            restarts,
        )
        failure = report["failures"][-1]
        assert (failure["attempt"], failure["rank"], failure["reason"]) == (attempt, 1, "Error")
        assert failure["logTail"].endswith("3000\noops")
        assert pod.report_file.stat().st_size <= 1000


def test_a_killed_agent_leaves_its_counts(launches):
    script = launches.script("ATTEMPT or sys.exit(1); mark('second'); linger()")
    pod = launches.pod(0, 1, "--max-restarts=1", script)
    launches.marked("second")
    pod.process.kill()
    pod.finish(-9)
    assert (pod.report()["attempt"], pod.report()["restarts"]) == (1, 1)


def test_a_pod_that_is_stopped_before_its_peers_come_says_so(launches):
    with socket.create_server(("127.0.0.1", launches.agent_port)) as silent:
        pod = launches.pod(1, 2, "--grace-period=1", "true")
        with silent.accept()[0]:
            pod.process.terminate()
            pod.finish(143)
    assert (pod.report()["outcome"], pod.report()["lostNode"]) == ("stopped", 1)


def test_an_agent_that_cannot_start_reports_why(launches):
    pod = launches.pod(0, 1, "true", env={"RANKWISE_AGENT_PORT": "high"})
    pod.finish(2)
    [failure] = pod.report()["failures"]
    assert (pod.report()["outcome"], failure["reason"]) == ("failed", "StartError")
    assert "RANKWISE_AGENT_PORT must be" in failure["logTail"]


def test_the_rank_that_waits_for_data_is_the_slowest(launches):
    script = launches.script("""
        import rankwise
        class Samples:
            def __len__(self):
                return 40
            def __getitem__(self, index):
                time.sleep(0.02 * RANK)
                return index
        for _ in rankwise.DataLoader(Samples(), batch_size=1, num_workers=0):
            rankwise.ProcessState().report(1)
            time.sleep(0.02 * (1 - RANK))
    """)
    pod = launches.pod(0, 1, script, processes=2)
    pod.finish()
    progress = pod.report()["progress"]
    assert 0 < progress["dataWaitShare"] < 1
    assert progress["slowestRank"] == 1


def test_rankwise_run_works_under_the_agent(launches):
    script = launches.script("""
        if RANK == 0 and ATTEMPT == 1:
            import rankwise
            rankwise.ProcessState().report(5)
        if ATTEMPT == 0:
            sys.exit(6) if RANK == 3 else linger()
    """)
    command = ["--once-per-node", "--max-restarts=1", "--", RANKWISE, "run", script]
    for pod in launches.pods(2, *command, processes=2):
        pod.finish()
        [failure] = pod.report()["failures"]
        assert (failure["rank"], failure["nodeRank"], failure["exitCode"]) == (3, 1, 6)
        assert pod.report()["progress"]["step"] == 5


def test_a_first_node_that_freezes_before_any_attempt_is_given_up(launches):
    variables = {"RANKWISE_PEER_TIMEOUT": 1}
    first = launches.pod(0, 2, "true", env=variables)
    await_coordinator(launches.agent_port)
    os.kill(first.pid, signal.SIGSTOP)
    second = launches.pod(1, 2, "true", env=variables)
    assert "node 0 was lost: it was silent for 1 s" in second.finish(1)
    assert (second.report()["outcome"], second.report()["lostNode"]) == ("peerLost", 0)
