"""The documented limits of the agent and the store, under caps on memory and CPU time."""

import contextlib
import json
import resource
import socket
import struct
import sys
import time

import pytest
from harness.launches import TOKEN
from harness.paths import IS_SANITIZED
from harness.waiting import wait_until

SECONDS_TO_GREET = 10


def cap():
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
    if not IS_SANITIZED:  # sanitizers reserve terabytes
        resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))


def dial(port):
    return socket.create_connection(("127.0.0.1", port), timeout=60)


def await_drop(client, seconds):
    client.settimeout(seconds)
    with contextlib.suppress(ConnectionResetError):
        assert client.recv(1) == b""


@pytest.fixture
def ports(launches):
    """The coordinator's and the store's, of a job that must still work after the test."""
    script = launches.script("""
        import rankwise
        state = rankwise.ProcessState()
        state.wait_for_everyone()
        mark(f"met-{RANK}")
        await_marks("tested")
        assert state.all_gather(RANK) == [0, 1]
    """)
    nodes = launches.nodes(2, script, preexec_fn=cap, env=launches.fixed_ports)
    launches.marked("met-0", "met-1")
    yield launches.agent_port, launches.port + 1
    (launches.folder / "tested").touch()
    for node in nodes:
        node.finish()


def test_a_long_greeting_is_dropped_unread(ports):
    for port in ports:
        for length in (4097, 2**32 - 1):
            with dial(port) as client:
                client.sendall(struct.pack("<I", length))
                await_drop(client, SECONDS_TO_GREET / 2)


def test_one_pending_connection_too_many_pushes_out_the_oldest(ports):
    # The store counts its two ranks among its connections.
    for port, allowed in zip(ports, (2 + 256, 128), strict=True):
        with contextlib.ExitStack() as held:
            oldest, second, *_ = (held.enter_context(dial(port)) for _ in range(allowed + 1))
            await_drop(oldest, SECONDS_TO_GREET / 2)
            with pytest.raises(TimeoutError):
                await_drop(second, 0.1)


def test_a_silent_client_is_dropped_when_its_time_is_up(ports):
    began = time.monotonic()
    with dial(ports[0]) as of_coordinator, dial(ports[1]) as of_store:
        await_drop(of_coordinator, 3 * SECONDS_TO_GREET)
        assert time.monotonic() - began >= SECONDS_TO_GREET
        await_drop(of_store, SECONDS_TO_GREET)


def test_an_agent_that_announces_a_message_over_8_mib_is_lost(launches):
    def try_to_dial():
        with contextlib.suppress(ConnectionError):
            return dial(launches.port)

    node = launches.node(0, 2, launches.script("mark('started'); linger()"), preexec_fn=cap)
    join = {
        "nodeRank": 1,
        "nnodes": 2,
        "nprocPerNode": 1,
        "masterIp": "127.0.0.1",
        "launchName": "",
    }
    greeting = json.dumps({"version": 2, "purpose": "join", "token": TOKEN, "join": join}).encode()
    with wait_until(try_to_dial) as peer:
        peer.sendall(struct.pack("<I", len(greeting)) + greeting)
        launches.marked("started")
        peer.sendall(struct.pack("<I", (8 << 20) + 1))
        wait_until(node.output, lambda text: "node 1 was lost" in text)
    assert "8388609 bytes is over the limit of 8388608" in node.finish(1)


@pytest.mark.parametrize(
    ("flag", "value", "complaint"),
    [
        ("--nnodes", 2**31 - 1, "nnodes must be from 1 to 65536"),
        ("--nproc-per-node", 1025, "nproc_per_node must be from 1 to 1024"),
        ("--nproc-per-node", 2**31 - 1, "nproc_per_node must be from 1 to 1024"),
        ("--master-addr", "x" * 256, "master_addr must be at most 255"),
        ("--role", "x" * 256, "the role must be at most 255"),
        ("--rdzv-id", "x" * 256, "the run id must be at most 255"),
    ],
    ids=lambda value: str(value)[:16],
)
def test_a_flag_past_its_limit_is_refused(launches, flag, value, complaint):
    assert complaint in launches.run(flag, value, "true", preexec_fn=cap).finish(2)


def test_a_long_token_is_refused(launches):
    node = launches.run("true", env={"RANKWISE_TOKEN": "x" * 256}, preexec_fn=cap)
    assert "RANKWISE_TOKEN must be at most 255" in node.finish(2)


def test_a_coordinator_of_the_most_nodes_fits_under_the_caps(launches):
    node = launches.node(0, 65536, "--join-timeout=0.2", "true", preexec_fn=cap)
    assert "of 65536 nodes joined" in node.finish(1)


@pytest.mark.parametrize(
    ("ranks", "complaint"),
    [
        (2**24 + 1, "WORLD_SIZE must be a whole number from 1 to 16777216"),
        (1000, "rank 0 needs 1128 open files for the store, but `ulimit -Hn` is 256"),
    ],
)
def test_a_world_too_large_for_the_store_is_refused(launches, ranks, complaint):
    script = launches.script("""
        import resource, rankwise
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        rankwise.ProcessState().wait_for_everyone()
    """)
    env = {"RANK": 0, "LOCAL_RANK": 0, "WORLD_SIZE": ranks, "LOCAL_WORLD_SIZE": ranks}
    env["TORCHELASTIC_RUN_ID"] = launches.folder
    assert complaint in launches.start(sys.executable, script, env=env, preexec_fn=cap).finish(1)
