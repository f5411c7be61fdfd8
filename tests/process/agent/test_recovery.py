"""Restarts, root causes and hangs, with ranks that need no framework."""

import os
import re
import signal

import pytest
from harness.launches import RANKWISE, ask_coordinator, is_alive
from harness.waiting import wait_until

PEER_ERROR = "RuntimeError('[gloo/transport/tcp/pair.cc:534] Connection closed by peer')"


def test_all_ranks_restart_together_with_nothing_left_of_the_last_attempt(launches):
    script = launches.script("""
        if ATTEMPT == 0:
            if os.fork() == 0:
                os.setsid()
                mark(f"child{RANK}")
                linger()
            mark(f"rank{RANK}")
            linger()
        for name in [f"{kind}{rank}" for kind in ("rank", "child") for rank in range(4)]:
            assert not os.path.exists(f"/proc/{open(name).read()}"), name
        print("attempt", ATTEMPT, os.environ["TORCHELASTIC_RESTART_COUNT"])
    """)
    nodes = launches.nodes(2, "--nproc-per-node=2", "--max-restarts=1", script)
    pids = launches.marked(*(f"{kind}{rank}" for kind in ("rank", "child") for rank in range(4)))
    os.kill(pids[3], signal.SIGKILL)
    for node in nodes:
        output = node.finish()
        assert "attempt 0 failed: rank 3 on node 1 was killed by SIGKILL; restart 1 of 1" in output
        assert output.count("attempt 1 1") == 2


def test_every_node_exits_with_the_failing_ranks_code_when_restarts_run_out(launches):
    script = 'echo "last words $RANKWISE_ATTEMPT"; [ $RANK = 1 ] && exit 42; sleep 600'
    for node in launches.nodes(2, "--max-restarts=2", "sh", "-c", script):
        output = node.finish(42)
        assert (
            "attempt 2 failed: rank 1 on node 1 exited with code 42; no restart is left" in output
        )
        assert output.endswith("  | last words 2\n")


def test_a_fatal_exit_code_is_not_restarted(launches):
    node = launches.run("--max-restarts=5", "--fatal-exit-codes=3,4", "sh", "-c", "exit 4")
    assert "attempt 0 failed: rank 0 on node 0 exited with code 4; code 4 is fatal" in node.finish(
        4
    )


@pytest.mark.parametrize(
    ("culprit", "peers", "code"),
    [
        pytest.param("print('bad batch'); sys.exit(9)", f"raise {PEER_ERROR}", 9, id="blamed"),
        pytest.param("raise ValueError('bad batch')", "sys.exit(5)", 1, id="raised first"),
    ],
)
def test_the_culprit_is_named_although_it_exits_last(launches, culprit, peers, code):
    script = launches.script(f"""
        import atexit
        if RANK == 2:
            atexit.register(lambda: (await_marks("gone"), time.sleep(0.3)))
            {culprit}
        atexit.register(lambda: open("gone", "w").close())
        while "bad batch" not in open("node-2.log").read():
            time.sleep(0.01)
        time.sleep(0.2)
        {peers}
    """)
    pods = launches.pods(3, "--", script)
    for pod in pods:
        pod.finish(code)
        [failure] = pod.report()["failures"]
        assert (failure["rank"], failure["nodeRank"], failure["exitCode"]) == (2, 2, code)


def test_a_rank_that_raised_and_never_exits_is_named(launches):
    script = launches.script(f"""
        import atexit
        if RANK == 1:
            atexit.register(lambda: (mark("down"), linger()))
            raise ValueError("bad batch")
        await_marks("down")
        raise {PEER_ERROR}
    """)
    output = launches.run("--nproc-per-node=2", script).finish(1)
    assert "rank 1 on node 0 raised an error and did not exit" in output
    assert output.endswith("  | ValueError: bad batch\n")


HANGS_ONCE = """
    def wait_for_peers():
        linger()
    def stuck_in_a_bug():
        {how}
    if ATTEMPT == 0:
        print("working")
        stuck_in_a_bug() if RANK == 2 else wait_for_peers()
"""


@pytest.mark.parametrize(
    ("how", "preload", "verdict"),
    [
        ("linger()", [], "stopped making progress"),
        ("os.kill(os.getpid(), signal.SIGSTOP)", ["--preload=json"], "was frozen"),
    ],
)
def test_a_hang_is_restarted_with_the_rank_named_and_all_stacks_logged(
    launches, how, preload, verdict
):
    script = launches.script(HANGS_ONCE.format(how=how))
    pods = launches.pods(2, "--max-restarts=1", "--hang-timeout=3", *preload, script, processes=2)
    output = "".join(pod.finish() for pod in pods)
    assert f"rank 2 on node 1 {verdict}" in output
    for rank in 0, 1, 3:
        assert any(
            f"[rank {rank}] " in line and "in wait_for_peers" in line
            for line in output.splitlines()
        )
    [failure] = pods[0].report()["failures"]
    assert (failure["rank"], failure["reason"]) == (2, "Hang")
    assert "in stuck_in_a_bug" in failure["logTail"]


@pytest.mark.parametrize(
    "launcher",
    [
        f"{RANKWISE} run --nproc-per-node=3 script.py",
        "for r in 0 1 2; do RANK=$r LOCAL_WORLD_SIZE=3 $PYTHON_EXEC script.py & done; wait",
    ],
    ids=["relays output", "shares output"],
)
def test_ranks_under_another_launcher_log_their_stacks_too(launches, launcher):
    launches.script(HANGS_ONCE.format(how="os.kill(os.getpid(), signal.SIGSTOP)"))
    pod = launches.pod(0, 1, "--once-per-node", "--hang-timeout=2", "sh", "-c", launcher)
    logged = [line for line in pod.finish(137).splitlines() if line.startswith("  File")]
    assert sum("in wait_for_peers" in line for line in logged) == 2
    assert pod.report()["failures"][0]["rank"] == 2


def test_output_of_any_one_rank_is_progress(launches):
    script = "for i in $(seq 30); do [ $RANK = 0 ] && echo $i; sleep 0.1; done"
    launches.run("--nproc-per-node=2", "--hang-timeout=2", "sh", "-c", script).finish()


def test_heartbeats_give_progress_and_outrank_output(launches):
    script = launches.script("""
        import rankwise
        state = rankwise.ProcessState()
        step = 0
        while not os.path.exists("stall"):
            step += 1
            state.report(step if RANK == 0 else 0, 10**6, loss=0.5)
            time.sleep(0.02)
        while True:
            print("a warning that repeats")
            time.sleep(0.1)
    """)
    pods = launches.pods(2, "--hang-timeout=3", script)
    wait_until(lambda: pods[0].report_file.exists())
    live = wait_until(
        lambda: ask_coordinator(launches.agent_port).get("progress", {}),
        lambda progress: {"secondsLeft", "slowestRank"} <= progress.keys(),
    )
    assert (live["totalSteps"], live["metrics"], live["slowestRank"]) == (10**6, {"loss": 0.5}, 1)
    (launches.folder / "stall").touch()
    pods[1].finish(137)
    report = pods[1].report()
    assert (report["failures"][0]["rank"], report["failures"][0]["reason"]) == (1, "Hang")
    assert report["progress"]["step"] >= live["step"]


@pytest.mark.parametrize("lost", [0, 1])
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_a_lost_agent_ends_the_others_without_a_charge(launches, lost, how):
    script = launches.script("mark(f'rank{RANK}'); linger()")
    pods = launches.pods(3, "--max-restarts=3", script, env={"RANKWISE_PEER_TIMEOUT": 2})
    ranks = launches.marked("rank0", "rank1", "rank2")
    pods[lost].process.send_signal(how)
    for survivor in {0, 1, 2} - {lost}:
        assert f"node {lost} was" in pods[survivor].finish(1)
        report = pods[survivor].report()
        assert (report["outcome"], report["lostNode"], report["restarts"]) == ("peerLost", lost, 0)
        assert not is_alive(ranks[survivor])
    if how == signal.SIGSTOP:
        pods[lost].process.send_signal(signal.SIGCONT)
        pods[lost].finish(1)
    wait_until(lambda: not is_alive(ranks[lost]))


def test_a_rank_that_leaves_early_is_named(launches):
    script = launches.script("""
        import rankwise
        state = rankwise.ProcessState()
        state.wait_for_everyone()
        if RANK != 2:
            state.wait_for_everyone()
    """)
    output = launches.run("--nproc-per-node=3", script).finish(1)
    assert "rank 2 on node 0 exited with code 0 while other ranks still needed it" in output


def test_each_metric_keeps_its_last_value_and_the_token_stays_out_of_reports(launches):
    script = launches.script("""
        import rankwise
        state = rankwise.ProcessState()
        state.report(1, **{f"m{i}": i for i in range(16)})
        state.report(2, m0=7)
        state.report(3, loss=0.5)
        sys.exit(f"token {os.environ['RANKWISE_TOKEN']}.")
    """)
    pod = launches.pod(0, 1, script, env={"RANKWISE_TOKEN": "0123456789abcdef"})
    pod.finish(1)
    kept = {f"m{i}": i for i in range(2, 16)}
    assert pod.report()["progress"]["metrics"] == {"m0": 7, "loss": 0.5, **kept}
    assert pod.report()["failures"][0]["logTail"] == "token <token>."


@pytest.mark.parametrize("is_stuck", [True, False])
def test_a_save_is_progress_only_while_it_moves_bytes(launches, is_stuck):
    script = launches.script(f"""
        import rankwise
        with rankwise.Checkpoints("run").save(1) as folder, open(folder / "model", "wb", 0) as file:
            while {is_stuck}:
                linger()
            for _ in range(50):
                file.write(bytes(100_000))
                time.sleep(0.1)
    """)
    node = launches.run("--hang-timeout=3", script, env={"RANKWISE_SAVE_STALL_TIMEOUT": 1})
    assert ("has moved no bytes for 1 s" in node.finish(137 if is_stuck else 0)) == is_stuck


def test_the_log_splits_a_restart_into_its_phases(launches):
    script = launches.script("""
        import rankwise
        state = rankwise.ProcessState()
        time.sleep(0.3 * ATTEMPT)
        checkpoints = rankwise.Checkpoints(None)
        time.sleep(0.6 * ATTEMPT)
        checkpoints.resume()
        time.sleep(0.9 * ATTEMPT)
        state.report(ATTEMPT + 1)
        checkpoints.snapshot(ATTEMPT + 1, force=True)
        state.wait_for_everyone()
        if (ATTEMPT, RANK) == (0, 1):
            os.kill(os.getpid(), 9)
    """)
    output = launches.run("--nproc-per-node=2", "--max-restarts=1", script).finish()
    [line] = [line for line in output.splitlines() if "the restart into attempt 1 took" in line]
    total, *phases = map(float, re.findall(r"\d+\.\d\d\b", line.partition(" took ")[2]))
    assert len(phases) == 6 and total == pytest.approx(sum(phases), abs=0.04)
    assert phases[2] >= 0.3 and sum(phases[3:5]) >= 0.6 and phases[5] >= 0.8
