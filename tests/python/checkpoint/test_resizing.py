"""Tracked tensors on several ranks: stored once, and loaded at another size."""

import sys
from pathlib import Path

import pytest
import safetensors.numpy
import torch
from harness.in_rank import raises
from harness.ranks import Ranks, run_ranks

import rankwise

TRAINING = Path(__file__).with_name("sharded_training.py")


def launch(folder, count, **layouts):
    arguments = [f"{name}={layout}" for name, layout in layouts.items()]
    with Ranks(
        [sys.executable, TRAINING, folder, *arguments], folder, count, env={"OMP_NUM_THREADS": 1}
    ) as ranks:
        ranks.wait()


def assert_loaded_as_saved(folder, names):
    for name in names:
        saved, loaded = (torch.load(folder / f"{name}.{moment}") for moment in ("saved", "loaded"))
        assert saved[2].pop("param_groups") == loaded[2].pop("param_groups")
        assert len(saved[2]["state"]) == len(saved[0]) == 8
        torch.testing.assert_close(loaded, saved, rtol=0, atol=0)


def stored_elements(folder, name):
    files = folder.glob(f"0/1/_rankwise/{name}.*.safetensors")
    return [
        {key: array.size for key, array in safetensors.numpy.load_file(file).items()}
        for file in files
    ]


def test_three_ranks_resume_on_two(tmp_path):
    launch(tmp_path, 3, fsdp="fsdp", ddp="ddp", tensor="tensor", gathered="fsdp", split="ddp")
    layouts = {"fsdp": "fsdp", "ddp": "ddp", "tensor": "tensor", "gathered": "ddp", "split": "fsdp"}
    launch(tmp_path, 2, **layouts)
    assert_loaded_as_saved(tmp_path, layouts)
    for name in layouts:
        assert (
            sum(file.get("1.weight", 0) for file in stored_elements(tmp_path / name, "model"))
            == 7 * 36
        )
    assert len(stored_elements(tmp_path / "ddp", "optimizer")) == 1


@pytest.mark.timeout(360)
def test_meshes_of_two_axes_are_sharded_anew(tmp_path):
    launch(tmp_path, 4, hsdp="hsdp", both="fsdp+tensor", same="fsdp+tensor", turned="fsdp")
    assert len(stored_elements(tmp_path / "hsdp", "optimizer")) == 2
    launch(tmp_path, 4, same="fsdp+tensor", turned="fsdp+tensor")
    launch(tmp_path, 3, hsdp="fsdp", both="tensor")
    assert_loaded_as_saved(tmp_path, ["hsdp", "both", "same", "turned"])


def with_arrays(state, folder, location, tracked, expected_error=None):
    """Saves or resumes a number under each name. `tracked` gives its `replicated` and source."""
    import numpy as np

    class Holder:
        def __init__(self, value):
            self.array = np.full(3, value)

        def state_dict(self):
            return {"array": self.array}

        def load_state_dict(self, saved):
            self.array = saved["array"]

    checkpoints = rankwise.Checkpoints(location)
    values = {"rank": state.rank, "constant": 7, "slice": state.rank % 2, "blank": -1}
    holders = {name: Holder(values[source]) for name, (_, source) in tracked.items()}
    for name, holder in holders.items():
        checkpoints.track(holder, name, tracked[name][0])
    if expected_error:
        with raises(rankwise.ConfigError, *expected_error):
            checkpoints.resume()
    elif not checkpoints.resume():
        with checkpoints.save(1):
            pass
    return [int(holder.array[0]) for holder in holders.values()]


def test_a_ranks_own_tensors_resume_only_at_their_size(tmp_path, place):
    def run(count, *arguments):
        return run_ranks(with_arrays, tmp_path, count, place.location, *arguments)

    run(2, {"shared": (True, "constant"), "own": (None, "rank"), "claimed": (True, "rank")})
    assert (
        '"claimed" is tracked as replicated, but its replicas differ'
        in (tmp_path / "output-0").read_text()
    )
    assert "0/1/_rankwise/shared.rank-1.safetensors" not in place.files()
    blank = {"shared": (None, "blank"), "own": (None, "blank"), "claimed": (None, "blank")}
    assert run(2, blank) == [[7, 0, 0], [7, 1, 1]]
    del blank["claimed"]
    assert (
        run(3, blank, ['"own"', "array was each rank's own", "replicated=True"]) == [[-1, -1]] * 3
    )
    run(1, {"claimed": (None, "blank")}, ["differed between replicas"])
    assert run(3, blank | {"own": (True, "blank")}) == [[7, 0]] * 3


def test_each_slice_of_a_model_that_is_split_by_hand_follows_its_place(tmp_path):
    def run(count, source, *error, topology="tensor=2"):
        arguments = (
            str(tmp_path / "checkpoints"),
            {"slice": (source != "blank" or None, source)},
            error,
        )
        return run_ranks(
            with_arrays, tmp_path, count, *arguments, env={"RANKWISE_TOPOLOGY": topology}
        )

    run(4, "slice")
    assert len(stored_elements(tmp_path / "checkpoints", "slice")) == 2
    assert run(2, "blank") == [[0], [1]]
    run(2, "blank", "differed along the tensor axis", topology="data=2")
