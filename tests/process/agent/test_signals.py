"""Stops, and what is left after something is killed."""

import os
import signal

import pytest
from harness.launches import RANKWISE, children_of, is_alive
from harness.waiting import wait_until

# The daemon leaves the rank's session, and loses its parent too.
WITH_DAEMON = """
    if os.fork() == 0:
        os.setsid()
        if os.fork() == 0:
            mark(f"daemon{RANK}")
            linger()
        os._exit(0)
    mark(f"rank{RANK}")
    await_marks("release")
"""
SAVES_ON_SIGNAL = """
    def save(number, _):
        time.sleep(0.3)
        print("saved on", signal.Signals(number).name)
        sys.exit(0)
    for number in signal.SIGTERM, signal.SIGINT, signal.SIGHUP:
        signal.signal(number, save)
    signal.signal(signal.SIGUSR1, lambda *_: mark(f"usr{RANK}"))
    mark(f"rank{RANK}")
    linger()
"""
IGNORES_SIGNALS = """
    for number in signal.SIGTERM, signal.SIGINT:
        signal.signal(number, lambda *_: mark("ignored"))
    mark("rank")
    linger()
"""


@pytest.mark.parametrize("preload", [[], ["--preload=json"]], ids=["cold", "warm"])
@pytest.mark.parametrize("victim", ["launcher", "group", "keeper", "rank", "nobody"])
def test_no_descendant_is_left(launches, victim, preload):
    script = launches.script(WITH_DAEMON)
    node = launches.run("--nproc-per-node=2", *preload, script)
    pids = launches.marked("rank0", "rank1", "daemon0", "daemon1")
    [keeper] = children_of(node.pid)
    pids += [keeper, *children_of(keeper)]
    if victim == "nobody":
        (launches.folder / "release").touch()
    else:
        targets = {"launcher": node.pid, "group": -node.pid, "keeper": keeper, "rank": pids[1]}
        os.kill(targets[victim], signal.SIGKILL)
    node.finish({"keeper": 1, "rank": 137, "nobody": 0}.get(victim, -signal.SIGKILL))
    if victim in ("launcher", "group"):
        wait_until(lambda: not any(map(is_alive, pids)))
    assert not any(map(is_alive, pids))


@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT", "SIGHUP"])
def test_a_signal_to_one_node_reaches_every_rank_and_never_completes_the_job(launches, name):
    default_hangup = ["env", "--default-signal=HUP", RANKWISE, "run", "--nnodes=2", "--nproc=2"]
    flags = [*default_hangup, "--max-restarts=3", f"--master-port={launches.port}"]
    script = launches.script(SAVES_ON_SIGNAL)
    nodes = [launches.start(*flags, f"--node-rank={rank}", script) for rank in range(2)]
    launches.marked(*(f"rank{rank}" for rank in range(4)))
    nodes[1].process.send_signal(signal.Signals[name])
    for node in nodes:
        output = node.finish(128 + signal.Signals[name])
        assert output.count(f"saved on {name}") == 2
        assert f"stopped by {name} to node 1" in output


def test_a_script_under_a_shell_has_time_to_save(launches):
    node = launches.run("sh", "-c", f"$PYTHON_EXEC {launches.script(SAVES_ON_SIGNAL)}; true")
    launches.marked("rank0")
    node.process.terminate()
    assert "saved on SIGTERM" in node.finish(143)


def test_user_signals_are_passed_on_and_nohup_is_respected(launches):
    node = launches.start("nohup", RANKWISE, "run", launches.script(SAVES_ON_SIGNAL))
    launches.marked("rank0")
    node.process.send_signal(signal.SIGHUP)
    node.process.send_signal(signal.SIGUSR1)
    launches.marked("usr0")
    node.process.terminate()
    assert "saved on SIGTERM" in node.finish(143)


def test_a_rank_that_ignores_the_signal_is_killed_within_the_grace_period(launches):
    node = launches.run("--grace-period=0.5", launches.script(IGNORES_SIGNALS))
    [rank] = launches.marked("rank")
    node.process.terminate()
    node.finish(143)
    assert not is_alive(rank)


def test_a_second_ctrl_c_kills_at_once(launches):
    node = launches.run("--grace-period=600", launches.script(IGNORES_SIGNALS))
    launches.marked("rank")
    node.process.send_signal(signal.SIGINT)
    launches.marked("ignored")
    node.process.send_signal(signal.SIGINT)
    node.finish(130)


def test_a_stop_leaves_workers_to_a_rank_that_handles_it(launches):
    script = launches.script("""
        worker = os.fork()
        if worker == 0:
            mark("worker")
            linger()
        def save(*_):
            time.sleep(0.5)
            print("worker is alive:", os.waitpid(worker, os.WNOHANG) == (0, 0))
            os._exit(0)
        signal.signal(signal.SIGTERM, save)
        mark("rank")
        linger()
    """)
    node = launches.run("--grace-period=600", script)
    launches.marked("rank", "worker")
    node.process.terminate()
    assert "worker is alive: True" in node.finish(143)


def test_a_signal_to_one_rank_alone_stops_the_job_unfinished(launches):
    script = launches.script("""
        import rankwise
        state = rankwise.ProcessState()
        while not state.should_stop():
            if RANK == 1:
                os.kill(os.getpid(), signal.SIGTERM)
    """)
    for node in launches.nodes(2, script):
        assert "stopped by SIGTERM" in node.finish(143)


def test_shared_memory_of_killed_ranks_is_removed(launches):
    script = launches.script("""
        from multiprocessing import shared_memory
        memory = shared_memory.SharedMemory(create=True, size=4096)
        print("segment", memory.name)
        mark(f"rank{RANK}")
        await_marks("rank0", "rank1")
        os._exit(3) if RANK else linger()
    """)
    lines = launches.run("--nproc-per-node=2", script).finish(3).splitlines()
    names = [line.split()[1] for line in lines if line.startswith("segment")]
    assert len(names) == 2 and not any(os.path.exists(f"/dev/shm/{name}") for name in names)
