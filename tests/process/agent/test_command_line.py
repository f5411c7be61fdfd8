"""What `rankwise run` makes of its flags, and what it gives a rank."""

import os
import shutil
import socket
import sys

import pytest
from harness.launches import RANKWISE
from harness.paths import IS_SANITIZED

SAVE_ENVIRONMENT = ["sh", "-c", "env > env-$RANK"]


def environment_of(launches, rank):
    lines = (launches.folder / f"env-{rank}").read_text().splitlines()
    return dict(line.split("=", 1) for line in lines if "=" in line)


def test_ranks_get_torchruns_variables_on_nodes_of_different_sizes(launches):
    inherited = {"TORCHELASTIC_USE_AGENT_STORE": "True", "RANK": 99}
    nodes = [
        launches.node(rank, 2, "--nproc_per_node", size, *SAVE_ENVIRONMENT, env=inherited)
        for rank, size in enumerate([1, 2])
    ]
    assert [node.finish() for node in nodes] == ["", ""]
    expected = {
        "RANK": "2",
        "LOCAL_RANK": "1",
        "WORLD_SIZE": "3",
        "LOCAL_WORLD_SIZE": "2",
        "GROUP_RANK": "1",
        "GROUP_WORLD_SIZE": "2",
        "ROLE_NAME": "default",
        "ROLE_RANK": "2",
        "ROLE_WORLD_SIZE": "3",
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(launches.port),
        "RANKWISE_ATTEMPT": "0",
        "TORCHELASTIC_RESTART_COUNT": "0",
        "TORCHELASTIC_MAX_RESTARTS": "0",
        "TORCHELASTIC_USE_AGENT_STORE": "False",
        "TORCHELASTIC_RUN_ID": environment_of(launches, 0)["TORCHELASTIC_RUN_ID"],
    }
    assert expected.items() <= environment_of(launches, 2).items()


@pytest.mark.parametrize(("ranks", "given", "seen"), [(1, None, None), (2, None, "1"), (2, 7, "7")])
def test_threads_are_limited_only_for_several_ranks(launches, monkeypatch, ranks, given, seen):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    env = {"OMP_NUM_THREADS": given} if given else {}
    launches.run("--nproc", ranks, *SAVE_ENVIRONMENT, env=env).finish()
    assert environment_of(launches, 0).get("OMP_NUM_THREADS") == seen


def test_arguments_arrive_byte_for_byte(launches):
    words = [b"--nnodes", b"", b"--", b"[a,b]", b"$HOME *", b"\xff\n", b"-h"]
    launches.run("sh", "-c", r'printf "%s\0" "$@" > words', "sh", *words).finish()
    assert (launches.folder / "words").read_bytes().split(b"\0")[:-1] == words


def test_flags_beat_variables(launches):
    variables = {"PET_NPROC_PER_NODE": 2, "PET_MASTER_PORT": 1234, "PET_ROLE": "trainer"}
    launches.run("--master-port=4321", *SAVE_ENVIRONMENT, env=variables).finish()
    seen = environment_of(launches, 1)
    assert (seen["MASTER_PORT"], seen["ROLE_NAME"]) == ("4321", "trainer")


@pytest.mark.parametrize(
    "flags",
    [
        "--standalone --nnodes=1 --nproc-per-node=2",
        "--nnodes 1:1 --nproc_per_node 2 --max_restarts 3 --monitor-interval 5 --start-method fork",
        "--rdzv-backend=c10d --rdzv-endpoint=localhost:0 --rdzv-id=7 --nproc-per-node=2",
        "--rdzv_backend static --rdzv_conf timeout=60 --shutdown-timeout 60 --nproc-per-node 2",
    ],
)
@pytest.mark.parametrize("target", ["script.py", "-m script"])
def test_torchruns_command_lines_work_unchanged(launches, flags, target):
    launches.script("print(RANK, sys.argv[1:], int(os.environ['MASTER_PORT']) > 0)")
    node = launches.run(*f"{flags} {target} -m".split())
    assert sorted(node.finish().splitlines()) == ["0 ['-m'] True", "1 ['-m'] True"]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("", "no command"),
        ("--nnodes", "--nnodes needs a value"),
        ("--nodez 2 true", "unknown flag --nodez"),
        ("--max=2 true", "--max=2 could be --max-restarts or --max-backoff"),
        ("--standalone=1 true", "--standalone takes no value"),
        ("--nnodes 1:4 true", "--nnodes 1:4 cannot be honoured"),
        ("--nnodes 65537 true", "nnodes must be from 1 to 65536"),
        ("--nnodes 2 --node-rank 2 true", "node_rank must be from 0 to 1, got 2"),
        ("--nnodes 2 --standalone true", "--standalone means one node"),
        ("--nnodes 2 --rdzv-backend etcd true", "use static or c10d"),
        ("--nproc-per-node 0 true", "nproc_per_node must be from 1 to 1024"),
        ("--nproc-per-node many true", "--nproc-per-node must be a whole number"),
        ("--nproc-per-node gpu true", "no GPU is visible"),
        ("--master-port 70000 true", "master_port must be from 1 to 65535"),
        ("--hang-timeout nan true", "hang_timeout, in seconds, must be"),
        ("--fatal-exit-codes 0 true", "fatal exit code must be from 1 to 255"),
        ("--preload a;b x.py", "names of Python modules"),
        ("--numa-binding node true", "--numa-binding cannot be honoured"),
        ("--rdzv-conf store_type=file true", "store_type cannot be honoured"),
        ("--tee 0:4 true", "--tee must be a whole number from 0 to 3"),
    ],
)
def test_a_wrong_command_line_is_explained(launches, arguments, complaint):
    assert complaint in launches.run(*arguments.split(), env={"CUDA_VISIBLE_DEVICES": ""}).finish(2)


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, for a /dev of its own")
@pytest.mark.parametrize(
    ("visible", "count"), [("0,1,2,3,4,5", 4), ("3,GPU-a,-1,0", 2), ("1,9,2", 1)]
)
@pytest.mark.parametrize("word", ["gpu", "auto"])
def test_only_gpus_that_exist_are_counted(launches, word, visible, count):
    script = 'mount -t tmpfs t /dev; cd /dev; touch null nvidia0 nvidia1 nvidia2 nvidia3; exec "$@"'
    command = [RANKWISE, "run", f"--nproc-per-node={word}", "printenv", "WORLD_SIZE"]
    env = {"CUDA_VISIBLE_DEVICES": visible}
    node = launches.start("unshare", "--mount", "sh", "-c", script, "sh", *command, env=env)
    assert node.finish() == f"{count}\n" * count


def test_a_word_that_names_no_gpu_is_not_counted_as_one(launches):
    node = launches.run("--nproc-per-node=gpu", "true", env={"CUDA_VISIBLE_DEVICES": "NoDevFiles"})
    assert "no GPU is visible" in node.finish(2)


def test_a_command_that_cannot_start_is_named(launches):
    assert "cannot start no-such-program: No such file" in launches.run("no-such-program").finish(
        127
    )


def test_two_launches_at_once_share_nothing_and_open_no_port(launches):
    script = launches.script("""
        import socket
        server = socket.create_server(("127.0.0.1", int(os.environ["MASTER_PORT"])))
        assert os.environ["TORCHELASTIC_RUN_ID"] == "same"
        print(os.environ["RANKWISE_LAUNCH_ID"])
        mark(sys.argv[1])
        await_marks("a", "b", "inspected")
    """)
    nodes = [launches.run("--rdzv-id=same", script, name) for name in "ab"]
    launches.marked("a", "b")
    tables = [
        f"/proc/net/{name}" for name in ("tcp", "tcp6") if os.path.exists(f"/proc/net/{name}")
    ]
    tcp = {f"socket:[{line.split()[9]}]" for table in tables for line in open(table)}  # noqa: SIM115
    assert not tcp & {os.readlink(entry) for entry in os.scandir(f"/proc/{nodes[0].pid}/fd")}
    (launches.folder / "inspected").touch()
    assert nodes[0].finish() != nodes[1].finish()


@pytest.mark.parametrize(
    "form", ["--master-addr=::1", "--master-addr=[::1]", "--rdzv-endpoint=[::1]:{}"]
)
def test_ipv6_works_with_and_without_brackets(launches, form):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    nodes = launches.nodes(2, form.format(launches.port), "printenv", "MASTER_ADDR")
    assert [node.finish() for node in nodes] == ["::1\n"] * 2


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, for chroot")
@pytest.mark.skipif(IS_SANITIZED, reason="a build with sanitizers is not static")
def test_it_runs_unprivileged_in_an_image_with_nothing_else(launches):
    image = launches.folder / "image"
    image.mkdir(mode=0o755)
    launches.start(RANKWISE, "install", image / "rankwise").finish()
    chroot = shutil.which("chroot", path=f"{os.defpath}:/usr/sbin")
    command = ["/rankwise", "run", "--nproc-per-node=2", "/rankwise", "--version"]
    output = launches.start(chroot, "--userspec=65534:65534", image, *command).finish()
    assert output.count("\nrankwise ") == 2
    assert "/proc is missing" in output


def test_python_is_found_without_being_named(launches):
    env = {"PYTHON_EXEC": "", "PATH": os.path.dirname(sys.executable)}
    assert launches.run(launches.script("print(RANK)"), env=env).finish() == "0\n"
