"""Compile caches outlive an attempt, and reach a spare from the coordinator."""

import os

import pytest
from harness.members import Members
from harness.waiting import wait_until


@pytest.fixture(autouse=True)
def no_folder_of_the_users(monkeypatch):
    """torch sets it in this process when another test imports its compiler."""
    monkeypatch.delenv("TORCHINDUCTOR_CACHE_DIR", raising=False)


def test_a_spare_gets_the_caches_and_the_learned_imports(launches):
    library = launches.folder / "site-packages/library"
    library.mkdir(parents=True)
    (library / "__init__.py").touch()
    (library / "lazy.py").touch()
    script = launches.script("""
        from pathlib import Path
        names = ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "JAX_COMPILATION_CACHE_DIR")
        files = [Path(os.environ[name], "deep/kernel") for name in names]
        is_warm = "library.lazy" in sys.modules
        if (ATTEMPT, RANK) == (0, 0):
            import library.lazy
            for file in files:
                file.parent.mkdir(parents=True)
                file.write_bytes(bytes(range(256)) * 5000)
                os.utime(file, (1, 1))
        elif ATTEMPT == 1:
            assert is_warm and all(f.read_bytes() == bytes(range(256)) * 5000 for f in files)
        mark(f"{ATTEMPT}-{RANK}")
        linger()
    """)

    def variables(member):
        (folder := launches.folder / f"cache-{member}").mkdir()
        return {"RANKWISE_CACHE_DIR": folder, "PYTHONPATH": library.parent}

    members = Members(launches, 2, "--preload=library", script, variables=variables)
    launches.marked("0-0", "0-1")
    wait_until(lambda: list(launches.folder.glob("cache-0/imports-*")))
    members.await_spare(spare := members.add())
    members.agents[1].process.kill()
    members.hand_over([0, spare], 2, replaced={1: spare})
    launches.marked("1-0", "1-1")
    assert "took 4 files from the coordinator's compile cache" in members.agents[spare].output()


@pytest.mark.gpu
def test_a_spare_compiles_no_kernel_again(launches):
    script = launches.script("""
        import torch
        from torch._dynamo.utils import counters
        def work(x):
            return (x.sin() * 2).sum()
        x = torch.arange(1000.0, device="cuda")
        torch.testing.assert_close(torch.compile(work)(x), work(x), atol=1e-3, rtol=0)
        assert counters["inductor"]["fxgraph_cache_hit"] == ATTEMPT
        mark(f"{ATTEMPT}-{RANK}")
        linger()
    """)

    def variables(member):
        (folder := launches.folder / f"cache-{member}").mkdir()
        return {"RANKWISE_CACHE_DIR": folder}

    def kernels(member):
        files = (launches.folder / f"cache-{member}").rglob("*")
        return [file for file in files if file.suffix == ".cubin" or "fxgraph" in file.parts]

    members = Members(launches, 2, "--preload=torch", script, variables=variables)
    launches.marked("0-0", "0-1")
    members.await_spare(spare := members.add())
    wait_until(lambda: len(kernels(spare)) == len(kernels(0)) > 0)
    members.agents[1].process.kill()
    members.hand_over([0, spare], 2, replaced={1: spare})
    launches.marked("1-0", "1-1")
    assert "start cold" not in members.agents[spare].output()


def test_a_spare_has_the_loaders_libraries_imported_before_it_is_needed(launches):
    site = launches.folder / "site-packages"
    site.mkdir()
    (site / "library.py").write_text(
        "import os, time\n"
        "time.sleep(1)  # so that a spare has the coordinator's files before it is ready\n"
        "GPUS = os.environ.get('CUDA_VISIBLE_DEVICES')\n"
        "open(f\"{os.environ['RANKWISE_CACHE_DIR']}.imported-with-[{GPUS}]\", 'w').close()\n"
        "IMPORTED_BY = os.getpid()\n"
    )
    (site / "of_the_rank.py").write_text("import os; RANK = int(os.environ['RANK'])")
    script = launches.script("""
        import library, of_the_rank, rankwise

        class Samples:
            def __len__(self):
                return 2
            def __getitem__(self, index):
                return library.IMPORTED_BY == os.getppid(), of_the_rank.RANK

        [(is_shared, rank)] = rankwise.DataLoader(Samples(), None, num_workers=1)
        assert is_shared and rank == RANK
        mark(f"{ATTEMPT}-{RANK}")
        linger()
    """)

    def variables(member):
        (folder := launches.folder / f"cache-{member}").mkdir()
        return {"RANKWISE_CACHE_DIR": folder, "PYTHONPATH": f"{site}:{os.environ['PYTHONPATH']}"}

    members = Members(launches, 2, "--preload=library", script, variables=variables)
    launches.marked("0-0", "0-1")
    members.await_spare(spare := members.add())
    wait_until((launches.folder / f"cache-{spare}.imported-with-[]").exists)
    members.agents[1].process.kill()
    members.hand_over([0, spare], 2, replaced={1: spare})
    launches.marked("1-0", "1-1")
    assert "start cold" not in members.agents[spare].output()


def test_a_library_that_a_kill_may_have_cut_short_is_discarded(launches):
    script = launches.script("""
        folder = os.environ["TORCHINDUCTOR_CACHE_DIR"]
        if ATTEMPT == 0:
            os.makedirs(folder)
            for name in ("old.so", "new.so", "new.py"):
                open(f"{folder}/{name}", "w").close()
            os.utime(f"{folder}/old.so", (1, 1))
            os.kill(os.getpid(), 9)
        print(sorted(os.listdir(folder)), os.environ["TRITON_CACHE_DIR"])
    """)
    variables = {"RANKWISE_CACHE_DIR": launches.folder, "TRITON_CACHE_DIR": "/mine"}
    output = launches.run("--max-restarts=1", script, env=variables).finish()
    assert "['new.py', 'old.so'] /mine" in output
