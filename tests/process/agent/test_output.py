"""How the ranks' output reaches the console and files."""

import signal
import subprocess

import pytest
from harness.launches import RANKWISE, ask_coordinator, is_alive, status_kib
from harness.waiting import wait_until


def test_lines_stay_whole_and_carry_their_rank(launches):
    script = launches.script("""
        for line in range(2000):
            os.write(1 + line % 2, f"{RANK}:{line}:{'x' * 300}\\n".encode())
    """)
    lines = launches.run("--nproc-per-node=3", "--prefix-output", script).finish().splitlines()
    expected = [f"[rank {rank}] {rank}:{n}:{'x' * 300}" for rank in range(3) for n in range(2000)]
    assert sorted(lines) == sorted(expected)


@pytest.mark.parametrize(("length", "is_whole"), [((64 << 10) - 1, True), (1 << 20, False)])
def test_a_line_is_kept_whole_up_to_its_limit_and_beyond_it_loses_nothing(
    launches, length, is_whole
):
    script = launches.script(f"""
        for _ in range(20):
            sys.stdout.write("ab"[RANK] * {length} + "\\n")
    """)
    lines = launches.run("--nproc-per-node=2", "--prefix-output", script).finish().splitlines()
    for rank, letter in enumerate("ab"):
        own = [line[9:] for line in lines if line.startswith(f"[rank {rank}] ")]
        assert "".join(own) == letter * length * 20
        assert len(own) == 20 or not is_whole


def test_without_prefixes_not_a_byte_changes(launches):
    data = bytes(range(256)) * 3000 + b"x" * 200_000
    (launches.folder / "data").write_bytes(data)
    with (launches.folder / "copy").open("wb") as copy:
        assert launches.run("sh", "-c", "cat data; echo e >&2", stdout=copy).finish() == "e\n"
    assert (launches.folder / "copy").read_bytes() == data


def test_an_unfinished_line_is_shown_and_never_joins_another_ranks(launches, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    script = launches.script("""
        if RANK == 0:
            print("50%", end="")
        await_marks("seen")
        if RANK == 1:
            print("done")
    """)
    node = launches.run("--nproc-per-node=2", "--prefix-output", script)
    wait_until(node.output, lambda text: text == "[rank 0] 50%")
    (launches.folder / "seen").touch()
    assert node.finish() == "[rank 0] 50%\n[rank 1] done\n"


def test_streams_go_to_files_as_with_torchrun(launches):
    flags = "--nproc-per-node=3 --log-dir=logs -r 3 --tee=0:1,1:3 --local-ranks-filter=0,2"
    node = launches.run(*flags.split(), "sh", "-c", "echo out$RANK; echo err$RANK >&2")
    assert node.finish() == "[rank 0] out0\n"
    [attempt] = launches.folder.glob("logs/*/attempt_0")
    for rank in range(3):
        assert (attempt / f"rank_{rank}/stdout.log").read_text() == f"out{rank}\n"
        assert (attempt / f"rank_{rank}/stderr.log").read_text() == f"err{rank}\n"


def test_a_flood_that_nobody_reads_neither_stalls_nor_bloats_the_agent(launches):
    command = ["--grace-period=1", "sh", "-c", "echo $$ > p$RANK; mv p$RANK pid$RANK; exec yes"]
    flooded = launches.node(0, 2, *command, stdout=subprocess.PIPE, env=launches.fixed_ports)
    other = launches.node(1, 2, "sleep", "600", env=launches.fixed_ports)
    [rank] = launches.marked("pid0")
    idle_kib = status_kib(other.pid, "VmRSS")
    for _ in range(2000):
        flooded.process.stdout.read(65536)
    assert ask_coordinator(launches.agent_port)["outcome"] == "running"
    # Sanitizers, which hold on to freed memory, show in the idle size.
    assert status_kib(flooded.pid, "VmHWM") < 16384 or idle_kib > 8192
    flooded.process.send_signal(signal.SIGTERM)
    flooded.finish(143)
    other.finish(143)
    assert not is_alive(rank)


@pytest.mark.parametrize("lines", [10, 50_000], ids=["fits the pipe", "queued"])
def test_a_pod_stays_until_its_log_has_been_read(launches, lines):
    pod = launches.pod(0, 1, "seq", lines, stdout=subprocess.PIPE)
    wait_until(lambda: pod.report_file.exists() and "completed" in pod.report_file.read_text())
    with pytest.raises(subprocess.TimeoutExpired):
        pod.process.wait(0.3)
    expected = "".join(f"[rank 0] {line + 1}\n" for line in range(lines))
    assert pod.process.stdout.read().decode() == expected
    pod.finish()


def test_the_job_stops_when_the_reader_leaves(launches):
    output = launches.start("sh", "-c", f"{RANKWISE} run yes | head -1").finish()
    assert "cannot write standard output: Broken pipe" in output


def test_a_reader_that_the_shell_made_our_child_is_spared(launches):
    launches.start("bash", "-c", f"exec {RANKWISE} run echo hi > >(sleep 0.3; cat > log)").finish()
    log = launches.folder / "log"
    wait_until(lambda: log.exists() and log.read_text() == "hi\n")


def test_a_log_folder_that_cannot_be_made_is_named(launches):
    output = launches.run("--log-dir=/dev/null", "--tee=1", "sleep", "600").finish(1)
    assert "cannot open /dev/null/" in output


def test_a_full_disk_loses_output_but_not_the_job(launches):
    with open("/dev/full", "wb") as full:
        output = launches.run("sh", "-c", "seq 100000; touch done", stdout=full).finish()
    assert output.count("No space left on device") == 1
    assert (launches.folder / "done").exists()


def test_a_rank_reads_the_launchers_input(launches):
    node = launches.run("cat", stdin=subprocess.PIPE)
    node.process.communicate(b"typed")
    assert node.finish() == "typed"
