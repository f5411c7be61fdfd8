"""How agents find their coordinator, and whom it turns away."""

import contextlib
import os
import socket
import subprocess
import sys

import pytest
from harness.launches import RANKWISE, ask_coordinator, await_coordinator
from harness.waiting import wait_until


def test_a_late_or_replaced_node_0_uses_no_restart(launches):
    with socket.create_server(("127.0.0.1", launches.agent_port)) as early:
        waiting = launches.pod(1, 2, "printenv", "RANKWISE_ATTEMPT")
        early.accept()[0].close()
    late = launches.pod(0, 2, "printenv", "RANKWISE_ATTEMPT")
    assert (late.finish(), waiting.finish()) == ("[rank 0] 0\n", "[rank 1] 0\n")


def test_both_sides_say_whom_they_gave_up_on(launches):
    assert "missing: 1, 2" in launches.node(0, 3, "--join-timeout=0.2", "true").finish(1)
    output = launches.node(1, 3, "--join-timeout=0.2", "true").finish(1)
    assert f"gave up after 0.2 s on node 0 at 127.0.0.1 port {launches.port}" in output


def test_misfits_are_refused_and_delay_nothing(launches):
    coordinator = launches.node(0, 2, "true")
    assert await_coordinator(launches.port)["outcome"] == "waiting"
    wrong_token = launches.node(1, 2, "true", env={"RANKWISE_TOKEN": "another"})
    assert "RANKWISE_TOKEN differs" in wrong_token.finish(1)
    assert "it expects 2 nodes and this agent 3" in launches.node(1, 3, "true").finish(1)
    assert "cannot listen on port" in launches.node(0, 2, "true").finish(1)
    assert ask_coordinator(launches.port, token="")["type"] == "refusal"
    assert "protocol 2" in ask_coordinator(launches.port, purpose="join", version=1)["reason"]
    with contextlib.ExitStack() as held:
        for noise in [b"GET / HTTP/1.1\r\n\r\n", b"\2\0\0\0{}", b"\7\0\0\0{", *[b""] * 300]:
            client = socket.create_connection(("127.0.0.1", launches.port))
            held.enter_context(client).sendall(noise)
        launches.node(1, 2, "true").finish()
        coordinator.finish()


def test_a_launch_without_a_token_warns_that_it_is_open(launches):
    for node in launches.nodes(2, "true", env={"RANKWISE_TOKEN": ""}):
        assert "anyone who can reach port" in node.finish()


GATHERS = """
    import rankwise, socket
    if RANK == 0:
        held = socket.create_server(("127.0.0.1", int(os.environ["MASTER_PORT"])))
    state = rankwise.ProcessState()
    print(state.all_gather((RANK, os.environ["GROUP_RANK"], sys.argv[1])))
    open(sys.argv[1], "w").close()
    await_marks(*sys.argv[2:])
"""
NO_TOKEN = {"RANKWISE_TOKEN": "", "RANKWISE_LOG_LEVEL": "error"}


def test_launches_on_adjacent_ports_keep_apart(launches):
    script, nodes = launches.script(GATHERS), {}
    for offset, name in enumerate("abc"):
        flags = [f"--master-port={launches.port - 1 + offset}", script, name, *"abc"]
        nodes[name] = launches.nodes(2, *flags, env=NO_TOKEN)
    for name, pair in nodes.items():
        assert {node.finish() for node in pair} == {f"{[(0, '0', name), (1, '1', name)]}\n"}


def test_without_a_token_another_command_is_another_launch(launches):
    first = launches.node(0, 2, "echo", "--lr=1", env=NO_TOKEN)
    assert "another launch" in launches.node(1, 2, "echo", "--lr=2", env=NO_TOKEN).finish(1)
    assert launches.node(1, 2, "echo", "--lr=1", env=NO_TOKEN).finish() == first.finish()
    for rank, node in enumerate(
        [launches.node(r, 2, "--rdzv-id=one", "echo", r, env=NO_TOKEN) for r in range(2)]
    ):
        assert node.finish() == f"{rank}\n"


def test_without_a_token_the_ranks_get_a_random_one(launches):
    def tokens():
        return {n.finish() for n in launches.nodes(2, "printenv", "RANKWISE_TOKEN", env=NO_TOKEN)}

    first, second = tokens(), tokens()
    assert len(first) == len(second) == 1 and first != second


def test_c10d_numbers_the_nodes_as_they_arrive(launches):
    flags = ["--nnodes=3", "--rdzv-backend=c10d", f"--rdzv-endpoint=localhost:{launches.port}"]
    flags += ["--rdzv-id=7", "--rdzv-conf=read_timeout=9", launches.script(GATHERS), "a"]
    outputs = {node.finish() for node in [launches.run(*flags) for _ in range(3)]}
    assert outputs == {f"{[(rank, str(rank), 'a') for rank in range(3)]}\n"}


def test_joining_is_bounded_once_every_pod_has_started(launches):
    pod = launches.pod(0, 3, "--all-started-file=all", "true", env={"RANKWISE_PEER_TIMEOUT": 1})
    (launches.folder / "all").write_text("true")
    assert "only 1 of 3 nodes joined within 6 s" in pod.finish(1)
    assert (pod.report()["neverJoined"], pod.report()["lostNode"]) == (True, 1)


def test_a_pod_outwaits_the_coordinator_of_an_older_set(launches):
    old = launches.pod(0, 2, "true", env={"RANKWISE_SET": "job/0"})
    waiting = launches.pod(1, 2, "true")
    wait_until(old.output, lambda text: "wrong RANKWISE_TOKEN" in text)
    old.process.terminate()
    old.finish(143)
    launches.pod(0, 2, "true").finish()
    waiting.finish()


# In namespaces of its own: the name server never answers, and nsswitch.conf names a module that
# does not exist.
BEHIND_A_DEAD_DNS = """
    import socket, subprocess
    rankwise = sys.argv[1]
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    for name, text in [
        ("resolv.conf", "nameserver 127.0.0.1\\noptions timeout:30 attempts:5\\n"),
        ("nsswitch.conf", "hosts: missing\\n"),
    ]:
        open(name, "w").write(text)
        subprocess.run(["mount", "--bind", name, f"/etc/{name}"], check=True)
    dns = socket.socket(type=socket.SOCK_DGRAM)
    dns.bind(("127.0.0.1", 53))
    open("ip", "w").close()
    shape = {"NNODES": "2", "NPROC_PER_NODE": "1", "MASTER_ADDR": "job-0.job"}
    shape["MASTER_PORT"] = "29500"
    command = [rankwise, "agent", "--master-ip-file=ip", "printenv", "MASTER_ADDR"]
    pods = [subprocess.Popen(command, env={**os.environ, **shape, "NODE_RANK": r}) for r in "01"]
    try:
        dns.settimeout(60)
        assert b"job-0" in dns.recv(512)
        open("ip", "w").write("127.0.0.7")
        assert [pod.wait(60) for pod in pods] == [0, 0]
    finally:
        for pod in pods:
            pod.kill()
"""


def test_the_published_ip_gets_past_a_dns_that_does_not_answer(launches):
    unshare = ["unshare", "--net", "--mount"]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode != 0:
        pytest.skip("needs the right to make namespaces")
    script = launches.script(BEHIND_A_DEAD_DNS)
    env = {"PATH": f"{os.environ['PATH']}:/usr/sbin"}
    output = launches.start(*unshare, sys.executable, script, RANKWISE, env=env).finish()
    assert sorted(output.splitlines()) == ["[rank 0] 127.0.0.7", "[rank 1] 127.0.0.7"]
