"""What workers fork from, and what of the trainer reaches them."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from harness.datasets import Made

from rankwise import DataLoader
from rankwise._data.shipping import Shipment


def test_workers_share_one_template_which_is_replaced_if_it_dies(run_script):
    output = run_script("""
        import os, signal, rankwise
        class Parents:
            def __len__(self): return 4
            def __getitem__(self, index): return os.getppid()
        def parents(): return set(rankwise.DataLoader(Parents(), None, num_workers=2))
        (first,) = parents() | parents()
        os.kill(first, signal.SIGKILL)
        (second,) = parents()
        print(len({first, second, os.getpid()}), second)
    """)
    distinct, template = output.split()
    assert distinct == "3"
    assert not Path(f"/proc/{template}").exists()


def test_under_preload_the_template_outlives_restarts_and_workers_do_not(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import os\ndef collate(_): return 0, os.getppid(), os.getpid()"
    )
    (tmp_path / "train.py").write_text(
        "import json, os, pathlib, mine, rankwise\n"
        "state = rankwise.ProcessState()\n"
        "loader = rankwise.DataLoader([0, 1], num_workers=1, collate_fn=mine.collate)\n"
        "state.print(json.dumps(state.all_gather(next(iter(loader)))))\n"
        "if state.is_main_process:\n"
        "    source = pathlib.Path(mine.__file__)\n"
        "    source.write_text(source.read_text().replace('return 0', 'return 100'))\n"
        "state.wait_for_everyone()\n"
        "os._exit(state.attempt == 0)\n"
    )
    flags = ["--nproc-per-node=2", "--max-restarts=1", "--preload=rankwise"]
    output = subprocess.check_output(
        ["rankwise", "run", *flags, "train.py"], cwd=tmp_path, text=True
    )
    ranks = [rank for line in output.splitlines() for rank in json.loads(line[line.index("[[") :])]
    code, templates, workers = zip(*ranks, strict=True)
    assert (code, len(set(templates)), len(set(workers))) == ((0, 0, 100, 100), 1, 4)
    assert not any(Path(f"/proc/{pid}").exists() for pid in templates + workers)


def test_what_the_trainer_changed_in_modules_reaches_workers_or_is_named(
    run_script, tmp_path, capfd
):
    (tmp_path / "recipe.py").write_text(
        "import argparse, os\n"
        "SIZE = 1\nLABELS = {}\nOPTIONS = argparse.Namespace(crop=1)\n"
        "class Reader:\n    mode = 'a'\n"
        "class Node(dict): pass\n"
        "READER, TREE = Reader(), Node(depth=1)\n"
        "def read(_):\n"
        "    return SIZE, LABELS, OPTIONS.crop, Reader.mode, ADDED, os.environ['LATE']\n"
        "def records(_): return READER.scale, TREE['depth']\n"
    )
    (tmp_path / "other.py").write_text("TRANSFORM = None\ndef read(_): return TRANSFORM\n")
    output = run_script("""
        import os, other, recipe, rankwise
        loader = rankwise.DataLoader([0], num_workers=1, collate_fn=recipe.read)
        recipe.OPTIONS.crop, recipe.Reader.mode, recipe.ADDED, os.environ["LATE"] = 3, "b", 4, "c"
        recipe.LABELS["cat"] = 0
        for recipe.SIZE in (2, 5):
            print(*loader)
        recipe.READER.scale, recipe.TREE["depth"] = 7, 8
        assert list(rankwise.DataLoader([0], num_workers=1, collate_fn=recipe.records)) == [(7, 8)]
        other.TRANSFORM = lambda sample: sample
        list(rankwise.DataLoader([0], num_workers=1, collate_fn=other.read))
    """)
    assert output.splitlines() == [f"({size}, {{'cat': 0}}, 3, 'b', 4, 'c')" for size in (2, 5)]
    assert "in other.TRANSFORM; if the dataset needs" in capfd.readouterr().err


@pytest.mark.parametrize("tokens", [np.arange(20_000), torch.arange(20_000)])
def test_views_of_one_array_travel_as_that_array(tokens, pool):
    windows = [tokens[i : i + 1024] for i in range(0, 18_000, 7)]
    with Shipment(windows).write_block() as block:
        assert block.seek(0, os.SEEK_END) < 4 * tokens.nbytes
    (batch,) = DataLoader(windows, 2, sampler=[0, len(windows) - 1], workers=pool)
    assert batch.tolist() == [windows[0].tolist(), windows[-1].tolist()]


def test_small_arrays_lie_in_one_buffer_and_can_be_written(pool):
    def make(index):
        small[index] += 1
        return small[index], small[index].base is small[0].base

    small = [np.full((2, 3), i, dtype).T for i in range(3) for dtype in (np.uint8, np.float64)]
    for (array, is_pooled), before in zip(
        DataLoader(Made(6, make), None, workers=pool), small, strict=True
    ):
        assert (array.tolist(), array.dtype, is_pooled) == (
            (before + 1).tolist(),
            before.dtype,
            True,
        )


def test_a_shared_tensor_stays_shared_in_both_directions(pool):
    def make(index):
        shared[index + 1] = shared[0] + index
        return index

    shared = torch.zeros(3).share_memory_()
    loader = DataLoader(Made(2, make), workers=pool, persistent_workers=True)
    for value in (10, 20):
        shared[0] = value
        list(loader)
        assert shared.tolist() == [value, value, value + 1]


def test_a_fork_of_the_trainer_has_its_memory_and_no_gpu(run_script, tmp_path):
    source = f"""
        import os, signal, threading, rankwise
        class Local:
            lock, offset = threading.Lock(), 0
            def __len__(self): return 4
            def __getitem__(self, index):
                if index == 2 and not os.path.exists("{tmp_path}/died"):
                    os.mkdir("{tmp_path}/died")
                    os.kill(os.getpid(), signal.SIGKILL)
                assert (os.getppid(), os.environ["CUDA_VISIBLE_DEVICES"]) == (trainer, "")
                return Result(index + self.offset)
        class Result(int): pass
        trainer = os.getpid()
        print("once", end=" ")
        loader = rankwise.DataLoader(Local(), None, num_workers=2, multiprocessing_context="fork")
        for Local.offset in (0, 10):
            print([result for result in loader if type(result) is Result], end=" ")
        print(os.environ["CUDA_VISIBLE_DEVICES"])
    """
    assert run_script(source, CUDA_VISIBLE_DEVICES="3") == "once [0, 1, 2, 3] [10, 11, 12, 13] 3\n"
