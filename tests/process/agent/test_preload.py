"""Ranks that fork from a warm interpreter."""

import os
import signal
import sys

import pytest
from harness.launches import is_alive

DESCRIBES_ITSELF = """
    import atexit, pickle, threading
    class Point: pass
    pickle.dumps(Point())
    print(sorted(name for name in globals() if name.startswith("__")), __name__)
    print(globals().get("__file__"), __spec__ and __spec__.name, sys.argv, sys.path)
    print(sys.orig_argv[-2:], sys.flags, sys.warnoptions)
    print([signal.getsignal(number) for number in range(1, 32)], signal.set_wakeup_fd(-1))
    print(signal.pthread_sigmask(signal.SIG_BLOCK, []), os.getpgid(0) == os.getpid())
    print(os.listdir("/proc/self/fd"), os.popen("echo $RANK; env | cut -d= -f1 | sort").read())
    atexit.register(print, "at exit")
    threading.Timer(0.01, print, ["a thread is awaited"]).start()
    sys.exit(3)
"""


@pytest.mark.parametrize(
    "target",
    [["-u", "folder/__main__.py"], ["-Wignore", "-Bm", "folder"], ["folder"], ["-I", "-c"]],
)
def test_a_warm_rank_looks_like_a_cold_one(launches, target):
    (launches.folder / "folder").mkdir()
    script = launches.folder / launches.script(DESCRIBES_ITSELF, "folder/__main__.py")
    command = [
        sys.executable,
        *target,
        *([script.read_text()] if "-c" in target else []),
        "-m",
        "x y",
    ]
    quiet = {"RANKWISE_LOG_LEVEL": "off"}
    cold = launches.run(*command, env=quiet).finish(3)
    assert launches.run("--preload=json", *command, env=quiet).finish(3) == cold
    assert "start cold" not in launches.run("--preload=json", *command).finish(3)


def test_modules_are_imported_once_and_generators_are_fresh(launches):
    (launches.folder / "heavy.py").write_text("import numpy.random, random; print('heavy loads')")
    script = launches.script("""
        assert "heavy" in sys.modules
        import numpy, random
        print(f"draw {random.random()}\\ndraw {numpy.random.random()}")
        mark(f"{ATTEMPT}-{RANK}")
        await_marks(f"{ATTEMPT}-0", f"{ATTEMPT}-1")
        if ATTEMPT == 0:
            raise KeyError("first attempt")
    """)
    output = launches.run(
        "--nproc-per-node=2", "--max-restarts=1", "--preload=heavy", script
    ).finish()
    assert output.count("heavy loads") == 1
    assert len({line for line in output.splitlines() if line.startswith("draw")}) == 8
    assert "KeyError: 'first attempt'" in output
    assert "rankwise preload" not in output


@pytest.mark.parametrize(
    ("module", "reason"),
    [
        ("import not_installed", "importing heavy raised ModuleNotFoundError"),
        ("import os; os.abort()", "the preload interpreter ended"),
        (
            "import threading as t; t.Thread(target=t.Event().wait).start()",
            "a preloaded module started a thread",
        ),
        (
            "import sys, heavy; is_initialized = lambda: True; sys.modules['torch.cuda'] = heavy",
            "a preloaded module started CUDA",
        ),
        ("import os; os.getenv('LOCAL_RANK')", "heavy reads LOCAL_RANK on import"),
        (
            "import subprocess as s; s.Popen(['sleep', '600'])",
            "a preloaded module started a process",
        ),
        ("import random; own = random.Random()", "heavy holds a Random"),
        ("file = open(__file__)", "heavy holds a TextIOWrapper"),
        ("import random; random.seed(0)", "a preloaded module seeded random"),
        ("import numpy; numpy.random.seed(0)", "a preloaded module seeded NumPy"),
    ],
)
def test_a_failed_preload_says_so_and_starts_cold(launches, module, reason):
    (launches.folder / "heavy.py").write_text(module)
    script = launches.script("print('warm' if 'heavy' in sys.modules else 'ran cold')")
    output = launches.run("--nproc-per-node=2", "--preload=heavy", script).finish()
    assert f"ranks start cold: {reason}" in output
    assert output.count("ran cold") == 2


@pytest.mark.parametrize(
    ("body", "seen", "is_cold"),
    [
        ("os.environ['CACHE'] = 'mine'; import heavy", "mine", True),
        ("env = os.environ; env['CACHE'] = 'mine'; import heavy", "mine", True),
        ("sys.path.insert(0, 'lib'); import heavy", "None", True),
        ("import settings; import heavy", "mine", True),
        ("os.environ.update(OMP_NUM_THREADS='2'); import heavy", "None", True),
        ("import heavy; os.environ['CACHE'] = 'mine'", "None", False),
        ("os.environ['OTHER'] = '1'; import heavy", "None", False),
    ],
)
def test_variables_that_a_script_sets_before_its_imports_hold(launches, body, seen, is_cold):
    (launches.folder / "heavy.py").write_text(
        "import os; dict(os.environ); CACHE = os.getenv('CACHE')"
    )
    (launches.folder / "settings.py").write_text(
        "from os import environ; environ.setdefault('CACHE', 'mine')"
    )
    script = launches.script(f"{body}; print(heavy.CACHE)")
    output = launches.run("--preload=heavy", script, env={"RANK": 9}).finish()
    assert (output.splitlines()[-1], "start cold" in output) == (seen, is_cold)


def test_a_command_that_is_not_python_starts_cold(launches):
    assert "preload needs a command of the form" in launches.run("--preload=json", "true").finish()


def test_the_job_outlives_its_interpreter(launches):
    script = launches.script("""
        if ATTEMPT == 0:
            open("parent", "w").write(str(os.getppid()))
            mark("rank")
            await_marks("release")
            sys.exit(5)
    """)
    node = launches.run("--preload=json", "--max-restarts=1", script)
    os.kill(launches.marked("rank", "parent")[1], signal.SIGKILL)
    (launches.folder / "release").touch()
    output = node.finish()
    assert "the preload interpreter ended" in output
    assert "exited with code 5" in output


def test_ranks_that_are_killed_as_they_fork_are_accounted_for(launches):
    hook = "import os, time; os.register_at_fork(after_in_child=lambda: time.sleep(0.1))"
    (launches.folder / "slow_fork.py").write_text(
        f"{hook}; os.register_at_fork(before=lambda: time.sleep(0.03))"
    )
    flags = ["--nproc-per-node=8", "--preload=slow_fork", "--max-restarts=1"]
    output = launches.run(*flags, launches.script("os._exit(3)")).finish(3)
    assert "no restart is left" in output


def test_preloading_is_no_hang_and_a_stop_does_not_wait_for_it(launches):
    launches.script("time.sleep(1.5); mark('importing'); linger()", "heavy.py")
    flags = ["--preload=heavy", "--hang-timeout=0.4", "--grace-period=600"]
    node = launches.run(*flags, launches.script("print('ran')"))
    [interpreter] = launches.marked("importing")
    node.process.terminate()
    assert node.finish(143).count("\n") == 1
    assert not is_alive(interpreter)
