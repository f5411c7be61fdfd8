import json
import os
import re
import signal
import socket
from pathlib import Path

import pytest
from harness.waiting import wait_until


def finish(process, code=0):
    """The records, sorted, and standard error."""
    output, errors = process.communicate(timeout=150)
    assert process.returncode == code, errors
    return sorted(json.loads(line) for line in output.splitlines()), errors


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def has_ipv6_loopback():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


def test_without_a_backend_it_runs_in_this_process(start):
    process = start("""
        with Parallel() as parallel:
            parallel.run(lambda *a, **k: record(os.getpid(), a, k), 1, function=2)
            parallel.run(lambda local_rank: 1 / 0)
    """)
    records, errors = finish(process, code=1)
    assert records == [[process.pid, [0, 1], {"function": 2}]]
    assert errors.count("Parallel: backend=none world_size=1") == 1
    assert errors.endswith("ZeroDivisionError: division by zero\n")


def test_a_backend_alone_joins_a_launcher(start):
    source = """
        Parallel("gloo").run(lambda local_rank: record(ProcessState().all_gather(local_rank)))
    """
    records, errors = finish(start(source, launcher=["rankwise", "run", "--nproc-per-node=2"]))
    assert records == [[[0, 1]], [[0, 1]]]
    assert errors.count("Parallel: backend=gloo world_size=2") == 1

    records, errors = finish(start(source))
    assert records == [[[0]]]
    assert "no launcher started this process" in errors


def test_spawned_ranks_get_the_function_but_do_not_run_the_script(start, tmp_path):
    (tmp_path / "sibling.py").write_text("def double(x): return 2 * x")
    records, errors = finish(
        start(
            """
            import dataclasses, sibling
            record("script")
            before = dict(os.environ), signal.getsignal(signal.SIGTERM)

            @dataclasses.dataclass
            class Settings:
                blob: bytes

            def train(local_rank, settings, scale):
                state = ProcessState()
                assert state.broadcast(settings) == settings and "torch" not in sys.modules
                record("rank", state.all_gather(scale(local_rank)), len(settings.blob),
                       state.backend, os.environ["SECRET"], sys.argv[1:])

            with Parallel("gloo", 3, env={"SECRET": "hunter2"}) as parallel:
                parallel.run(train, Settings(bytes(5_000_000)), scale=lambda x: sibling.double(x))
            assert (dict(os.environ), signal.getsignal(signal.SIGTERM)) == before
            """,
            "--flag",
        )
    )
    assert records == [["rank", [0, 2, 4], 5_000_000, "gloo", "hunter2", ["--flag"]]] * 3 + [
        ["script"]
    ]
    assert errors.count("Parallel:") == 1
    assert "world_size=3 nnodes=1 nproc_per_node=3 max_restarts=0 env=SECRET" in errors
    assert "hunter2" not in errors


def test_the_first_failure_reaches_the_caller(start):
    records, _ = finish(
        start("""
            def train(local_rank, fail):
                ProcessState().wait_for_everyone()
                if local_rank == 1:
                    fail()
                ProcessState().wait_for_everyone()

            def raises():
                raise KeyError("start" + "x" * 200_000 + "end")

            def nests():
                Parallel("gloo", 1, nnodes=3, node_rank=0, master_addr="127.0.0.1").run(print)

            parallel = Parallel("gloo", 3)
            faults = [raises, lambda: sys.exit(7), lambda: os.kill(os.getpid(), 9), nests]
            for n, fail in enumerate(faults):
                try:
                    parallel.run(train, fail)
                except rankwise.PeerError as error:
                    record(n, str(error))
        """)
    )
    raised, exited, killed, nested = (message for _, message in records)
    assert all("rank 1" in message.splitlines()[0] for _, message in records)
    assert "in raises" in raised and "KeyError: 'startx" in raised and raised.endswith("xend'")
    assert "code 7" in exited
    assert "SIGKILL" in killed
    assert "a spawned rank cannot spawn ranks" in nested


def test_restarts_and_the_timeout(start):
    records, errors = finish(
        start("""
            def flaky(local_rank):
                state = ProcessState()
                state.wait_for_everyone()
                assert state.attempt == 2
                record("attempt", state.attempt)

            Parallel("gloo", 2, max_restarts=2).run(flaky)
            try:
                Parallel("gloo", 1, timeout=0.3).run(lambda _: time.sleep(1000))
            except TimeoutError as error:
                record("timeout", isinstance(error, rankwise.TimeoutError))
        """)
    )
    assert records == [["attempt", 2], ["attempt", 2], ["timeout", True]]
    # The launcher quotes a failed rank's output in indented lines.
    assert len(re.findall(r"^\S.*max_restarts=2", errors, re.MULTILINE)) == 1


@pytest.mark.parametrize("to_group", [False, True])
@pytest.mark.parametrize("sent", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_signals_to_the_caller_end_every_rank(start, sent, to_group):
    process = start("""
        signal.signal(signal.SIGINT, signal.default_int_handler)

        def train(local_rank):
            state = ProcessState()
            signal.signal(signal.SIGINT, lambda *_: os.kill(os.getpid(), signal.SIGTERM))
            state.should_stop()
            record(os.getpid())
            while not state.should_stop():
                time.sleep(0.01)
            time.sleep(0.3)
            record("saved")

        Parallel("gloo", 2).run(train)
        record("went on")
    """)
    pids = [json.loads(process.stdout.readline())[0] for _ in range(2)]
    (os.killpg if to_group else os.kill)(process.pid, sent)
    records, _ = finish(process, code=-sent)
    assert records == ([] if sent == signal.SIGKILL else [["saved"]] * 2)
    wait_until(lambda: not any(map(is_running, pids)))


NODE = """
    def train(local_rank):
        state = ProcessState()
        record(state.rank, state.node_rank, local_rank, state.all_gather(state.rank))
    Parallel("gloo", 2, **json.loads(sys.argv[1])).run(train)
"""


@pytest.mark.parametrize("method", ["address", "tcp", "env", "file", "ipv6"])
def test_two_nodes(start, method, master_port, tmp_path):
    if method == "ipv6" and not has_ipv6_loopback():
        pytest.skip("this machine has no ::1")
    # A launch that was killed left an answer that points nowhere.
    (tmp_path / "meeting.1").write_text("rankwise-meeting 1 master 127.0.0.1 1\n")

    def start_node(node):
        place = {"nnodes": 2, "node_rank": node}
        variables = {"MASTER_PORT": str(master_port), "NNODES": "2", "NODE_RANK": str(node)}
        options = {
            "address": {**place, "master_addr": "127.0.0.1", "master_port": master_port},
            "tcp": {**place, "init_method": f"tcp://127.0.0.1:{master_port}"},
            "ipv6": [
                {**place, "master_addr": "::1", "master_port": master_port},
                {**place, "init_method": f"tcp://[::1]:{master_port}"},
            ][node],
            "env": {"init_method": "env://"},
            "file": {
                **place,
                "init_method": f"file://{tmp_path}/meeting",
                "master_addr": "127.0.0.1",
            },
        }[method]
        variables = {**variables, "MASTER_ADDR": "127.0.0.1"} if method == "env" else {}
        return start(NODE, json.dumps(options), **variables)

    second, first = start_node(1), start_node(0)
    records = finish(first)[0] + finish(second)[0]
    assert records == [[rank, rank // 2, rank % 2, [0, 1, 2, 3]] for rank in range(4)]
    assert (tmp_path / "meeting.1").exists() == (method != "file")


def test_a_node_of_another_size_gets_the_whole_error_of_its_rank(start, master_port):
    source = """
        def train(local_rank):
            if ProcessState().rank == 1:
                raise KeyError("start" + "x" * 20_000)
            time.sleep(600)

        node, port = map(int, sys.argv[1:])
        place = {"node_rank": node, "master_addr": "127.0.0.1", "master_port": port}
        try:
            Parallel("gloo", 1 + node, nnodes=2, **place).run(train)
        except rankwise.PeerError as error:
            record(str(error))
    """
    first, second = (start(source, node, master_port) for node in (0, 1))
    [[message]], _ = finish(second)
    assert "rank 1 on node 1" in message and "KeyError: 'startx" in message
    finish(first)


@pytest.mark.parametrize(
    ("node", "message"), [(0, "node 1 did not come"), (1, "node 0 did not answer")]
)
def test_a_node_that_never_comes_to_the_file(start, tmp_path, node, message):
    (tmp_path / "meeting.1").write_text("rankwise-meeting 1 waiting\n")
    options = {"nnodes": 2, "node_rank": node, "init_method": f"file://{tmp_path}/meeting"}
    _, errors = finish(start(NODE, json.dumps({**options, "timeout": 0.2})), code=1)
    assert f"TimeoutError: {message}" in errors


def test_torch_gets_its_process_group(start):
    records, _ = finish(
        start("""
            import torch, torch.distributed as dist

            def train(local_rank):
                total = torch.tensor([local_rank + 1])
                dist.all_reduce(total)
                record(dist.get_backend(), dist.get_world_size(), total.item())

            with Parallel("gloo", 2) as parallel:
                parallel.run(train)
                assert not dist.is_initialized()
            with Parallel() as parallel:
                assert not dist.is_initialized()
            with Parallel("gloo") as parallel:
                parallel.run(train)
                assert dist.is_initialized()
            assert not dist.is_initialized()
        """)
    )
    assert records == [["gloo", 1, 1], ["gloo", 2, 3], ["gloo", 2, 3]]


@pytest.mark.gpu
def test_nccl_ranks_are_spawned_without_starting_cuda(start):
    records, _ = finish(
        start("""
            record("caller", rankwise.available_backends())
            parallel = Parallel("nccl", 1)
            assert "libcuda" not in open("/proc/self/maps").read()
            import torch, torch.distributed as dist

            def train(local_rank):
                total = torch.ones(1, device=ProcessState().device)
                dist.all_reduce(total)
                record("rank", dist.get_backend(), str(total.device), total.item())

            parallel.run(train)
        """)
    )
    assert records == [["caller", ["gloo", "nccl"]], ["rank", "nccl", "cuda:0", 1.0]]
