import sys
import time

import pytest
from harness.in_rank import raises
from harness.ranks import Ranks, run_ranks, script_of

import rankwise


def test_a_slow_first_rank_is_waited_for_at_every_entry_point(tmp_path):
    def rank(state, folder):
        def first_writes(name, is_first):
            if is_first:
                time.sleep(0.2)
                (folder / name).touch()
            return (folder / name).exists()

        @state.main_process_first()
        def decorated():
            return first_writes("decorated", state.is_main_process)

        first_writes("barrier", state.is_main_process)
        state.wait_for_everyone()
        seen = [(folder / "barrier").exists(), decorated()]
        with state.main_process_first():
            with state.main_process_first():
                seen.append(first_writes("inner", state.is_main_process))
            seen.append(first_writes("outer", state.is_main_process))
            with raises(rankwise.Error, "cannot be nested"), state.local_main_process_first():
                pass
        with state.local_main_process_first():
            seen.append(first_writes(f"node-{state.node_rank}", state.is_local_main_process))
        return seen

    assert run_ranks(rank, tmp_path, 4, nodes=2) == [[True] * 5] * 4


def test_wrappers_and_objects(tmp_path):
    def rank(state, folder):
        def name():
            return state.rank

        wrapped = [
            state.on_main_process(name),
            state.on_local_main_process(name),
            state.on_last_process(name),
            state.on_process(name, 1),
            state.on_process(process_index=2)(name),
            state.on_local_process(local_process_index=1)(name),
        ]
        assert all(function.__name__ == "name" for function in wrapped)
        with raises(ValueError, "from 0 to 3, got 4"):
            state.on_process(name, 4)()
        assert state.broadcast({"from": {state.rank}}, root=2) == {"from": {2}}
        assert state.broadcast(None if state.rank == 0 else lambda: "not sent") is None
        assert state.all_gather((state.rank, b"\0")) == [(rank, b"\0") for rank in range(4)]
        return [function() for function in wrapped]

    assert run_ranks(rank, tmp_path, 4, nodes=2) == [
        [0, 0, None, None, None, None],
        [None, None, None, 1, None, 1],
        [None, 2, None, None, 2, None],
        [None, None, 3, None, None, 3],
    ]


def test_printing_and_logging_know_the_rank(tmp_path):
    def rank(state, folder):
        state.print("loss", 1, sep="=")
        state.log("info", "once")
        state.log("warning", "from each", main_process_only=False)

    with Ranks(script_of(rank, tmp_path), tmp_path, 2) as ranks:
        first, second = ranks.wait().outputs()
    assert "loss=1\n" in first
    assert "info: rank 0: once" in first
    assert second.endswith("warning: rank 1: from each\n")
    assert second.count("\n") == 1


@pytest.mark.parametrize(("world_size", "counts"), [(8, [17, 16, 3]), (2, [1, 0, 21])])
def test_pieces_concatenate_to_the_input(tmp_path, world_size, counts):
    def rank(state, folder, counts):
        pieces = []
        for count in counts:
            padded = state.split_between_processes(list(range(count)), apply_padding=True)
            with state.split_between_processes(list(range(count))) as plain, padded as mine:
                assert mine == plain + [count - 1] * padded.padding
                assert padded.valid == len(plain)
                assert len(mine) == -(-count // state.world_size)
                pieces.append(plain)
        return pieces

    results = run_ranks(rank, tmp_path, world_size, counts)
    for case, count in enumerate(counts):
        assert [item for pieces in results for item in pieces[case]] == list(range(count))


def test_splitting_keeps_types_and_leaves_the_input_alone(tmp_path):
    def rank(state, folder):
        import numpy as np

        items = {"t": (1, 2, 3), "r": range(3), "in": {"a": np.arange(6).reshape(3, 2)}}
        with state.split_between_processes(items, apply_padding=True) as mine:
            assert type(mine["t"]) is tuple
            result = [mine["t"], list(mine["r"]), mine["in"]["a"].tolist()]
            mine["in"]["a"][:] = -1
        assert items["t"] == (1, 2, 3)
        assert items["in"]["a"].tolist() == [[0, 1], [2, 3], [4, 5]]
        with state.split_between_processes(np.zeros((0, 5)), apply_padding=True) as mine:
            assert mine.shape == (0, 5)
        with raises(ValueError, "equally long", "'b': 2"):
            state.split_between_processes({"a": [1], "b": [1, 2]})
        with raises(TypeError, "got str"):
            state.split_between_processes("text")
        return result

    assert run_ranks(rank, tmp_path, 2) == [
        [[1, 2], [0, 1], [[0, 1], [2, 3]]],
        [[3, 3], [2, 2], [[4, 5], [4, 5]]],
    ]


def test_a_plain_process_needs_no_set_up(tmp_path):
    def alone(_state, folder):
        import copy

        state = rankwise.ProcessState()
        assert state is _state is copy.deepcopy(state)
        with state.main_process_first():
            state.wait_for_everyone()
        state.report(1, 10, loss=0.5)
        with raises(ValueError, "metric loss"):
            state.report(1, loss=[1, 2])
        with raises(ValueError, "above 0"):
            state.wait_for_everyone(timeout=-1)
        assert (state.all_gather("a"), state.broadcast("b")) == (["a"], "b")
        assert (state.should_stop(), state.device, state.topology.world_size) == (False, "cpu", 1)
        assert not {"numpy", "torch"} & set(sys.modules)

    names = ["RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "RANKWISE_BACKEND"]
    env = dict.fromkeys([*names, "CUDA_VISIBLE_DEVICES"], "")
    with Ranks(script_of(alone, tmp_path), tmp_path, 1, env=env) as ranks:
        assert ranks.wait().outputs() == [""]
