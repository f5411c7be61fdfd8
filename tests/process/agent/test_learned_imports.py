"""What a preloaded package imports lazily is warm after a restart, where that is safe."""

import contextlib
import os
import time

import pytest
from harness.launches import cpu_seconds, descendants_of
from harness.waiting import wait_until

LAZY = {
    "plain": "import dependency",
    "reads_the_rank": "import os; RANK = os.environ['RANK']",
    "needs_a_reader": "import library.reads_the_rank",
    "reads_a_setting": "import os; SETTING = os.getenv('SETTING')",
    "starts_a_thread": "import threading as t; t.Thread(target=t.Event().wait, daemon=1).start()",
    "starts_a_process": "import subprocess; child = subprocess.Popen(['sleep', '1'])",
    "draws": "import random; random.random()",
    "needs_the_path": "import shadowed",
    "crashes_alone": "import os, __main__; hasattr(__main__, 'RANK') or os.abort()",
    "last": "",
}


def test_only_what_a_fork_can_share_is_learned(launches):
    site = launches.folder / "site-packages"
    files = {f"site-packages/library/{name}": text for name, text in LAZY.items()}
    files |= {f"site-packages/{name}": "" for name in ("library/__init__", "dependency", "unnamed")}
    files |= {"site-packages/shadowed": "WHOSE = 'site'", "own/shadowed": "WHOSE = 'own'"}
    for name, text in files.items():
        (launches.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (launches.folder / f"{name}.py").write_text(text)
    script = launches.script(f"""
        names = [f"library.{{name}}" for name in {list(LAZY)}] + ["dependency", "unnamed"]
        warm = [name for name in names if name in sys.modules]
        getattr(os, "environ")["SETTING"] = "mine"
        getattr(sys, "path").insert(0, "own")
        list(map(__import__, names))
        import library
        assert library.reads_the_rank.RANK == str(RANK)
        assert library.reads_a_setting.SETTING == "mine"
        assert sys.modules["shadowed"].WHOSE == "own"
        mark(f"{{ATTEMPT}}-{{RANK}}")
        await_marks(f"{{ATTEMPT}}-0", f"{{ATTEMPT}}-1")
        if ATTEMPT == 0:
            os.kill(os.getpid(), 9)
        print(*warm, end="\\n")
    """)
    flags = ["--nproc-per-node=2", "--max-restarts=1", "--preload=library"]
    output = launches.run(*flags, script, env={"PYTHONPATH": site}).finish()
    assert output.splitlines()[-2:] == ["library.plain library.last dependency"] * 2


def await_work_done(launcher):
    def worked():
        return sum(map(cpu_seconds, descendants_of(launcher)))

    def has_been_idle():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            before = worked()
            time.sleep(3)
            return round(abs(worked() - before), 2) < 0.05

    wait_until(has_been_idle, timeout=200)


def test_torch_compile_and_transformers_import_next_to_nothing_after_a_restart(launches):
    pytest.importorskip("transformers")
    script = launches.script("""
        before = len(sys.modules)
        from transformers import Trainer
        import torch
        torch.compile(lambda x: x + 1)
        print("imported", len(sys.modules) - before)
        if ATTEMPT == 0:
            mark("imported")
            linger()
    """)
    node = launches.run("--max-restarts=1", "--preload=transformers", script)
    wait_until((launches.folder / "imported").exists, timeout=200)
    # A restart waits only so long for the learning, which a busy machine can outlast.
    await_work_done(node.pid)
    os.kill(launches.marked("imported")[0], 9)
    output = node.finish()
    first, second = (int(line[9:]) for line in output.splitlines() if line.startswith("imported "))
    assert first > 500 and second < 30
