"""Any dataset, any collate_fn."""

import os
import threading

import numpy as np
import pytest
from harness.datasets import Made

import rankwise
from rankwise import ConfigError, DataError, DataLoader


def test_nested_samples_are_collated(workers):
    def make(i):
        return {
            "image": np.full((2, 300), i, np.float32).T,
            "pair": (i, {"weight": i / 2, "flag": i == 1}),
            "name": f"sample {i}",
            "ids": [i, i + 1],
            "ragged": np.arange(i),
            "empty": np.zeros((0, 2)),
            "nothing": None,
        }

    first, last = DataLoader(Made(4, make), batch_size=3, workers=workers)
    assert first["image"].shape == (3, 300, 2)
    assert first["image"].dtype == np.float32
    assert first["image"][:, 7, 1].tolist() == [0, 1, 2]
    assert first["pair"][0].tolist() == [0, 1, 2]
    assert first["pair"][1]["weight"].tolist() == [0, 0.5, 1]
    assert first["pair"][1]["flag"].tolist() == [False, True, False]
    assert first["ids"].tolist() == [[0, 1], [1, 2], [2, 3]]
    assert [array.tolist() for array in first["ragged"]] == [[], [0], [0, 1]]
    assert first["empty"].shape == (3, 0, 2)
    assert (last["name"], last["nothing"]) == (["sample 3"], [None])
    first["image"] += 1


def test_a_list_that_only_begins_with_a_number_is_collated_member_by_member():
    ((labels, names),) = DataLoader(Made(3, lambda i: [i, f"name {i}"]), 3)
    assert (labels.tolist(), names) == ([0, 1, 2], ["name 0", "name 1", "name 2"])


def test_samples_that_disagree_are_widened_or_refused(workers):
    mixed = Made(2, lambda i: np.full(100, [1, 0.5][i]))
    assert next(iter(DataLoader(mixed, 2, workers=workers)))[:, 0].tolist() == [1, 0.5]
    with pytest.raises(DataError, match=r"samples \[0, 1\] failed(.|\n)*keys \[0\], another \[1\]"):
        list(DataLoader(Made(2, lambda i: {i: i}), 2, workers=workers))


def test_a_collate_fn_may_return_anything(workers):
    def collate(samples):
        grid = np.arange(6000).reshape(60, 100) + samples[0]
        return {"views": [grid, grid.T, grid[::2, 1:]], "set": set(samples), "call": lambda: 7}

    batch = list(DataLoader(range(4), 2, workers=workers, collate_fn=collate))[1]
    for got, expected in zip(batch["views"], collate([2])["views"], strict=True):
        np.testing.assert_array_equal(got, expected)
    assert (batch["set"], batch["call"]()) == ({2, 3}, 7)


def test_getitems_makes_whole_batches_and_none_makes_no_batches(workers):
    class Bulk(Made):
        def __getitems__(self, indices):
            return [-index for index in indices]

    dataset = Bulk(3, str)
    assert [b.tolist() for b in DataLoader(dataset, 2, workers=workers)] == [[0, -1], [-2]]
    assert list(DataLoader(dataset, None, workers=workers)) == ["0", "1", "2"]


def test_kept_batches_stay_valid_as_batches_grow():
    dataset = Made(30, lambda i: np.full(20_000 * (i + 1), i))
    kept = list(DataLoader(dataset, num_workers=1))
    assert [(batch.min(), batch.max()) for batch in kept] == [(i, i) for i in range(30)]


def test_a_script_needs_no_main_guard_and_gets_its_own_classes_back(run_script):
    output = run_script("""
        import collections, dataclasses, enum, rankwise
        print("top")
        Point = collections.namedtuple("Point", "x y")
        Kind = enum.Enum("Kind", "a b")
        scale = 1

        @dataclasses.dataclass
        class Packed:
            items: list
            def total(self):
                return scale * sum(point.x for point, _ in self.items)

        class Points:
            def __len__(self): return 4
            def __getitem__(self, i): return Point(i, -i), Kind.b

        pool = rankwise.WorkerPool(1)
        points, kinds = next(iter(rankwise.DataLoader(Points(), 4, workers=pool)))
        assert type(points) is Point and points.y.tolist() == [0, -1, -2, -3]
        assert kinds[0] is Kind.b
        loader = rankwise.DataLoader(Points(), 4, workers=pool, collate_fn=lambda s: Packed(s))
        batch = next(iter(loader))
        scale = 10
        print(type(batch) is Packed, batch.total())
    """)
    assert output == "top\nTrue 60\n"


def test_modules_loaded_from_a_path_travel_and_ones_that_iterate_are_stopped(run_script, tmp_path):
    (tmp_path / "conf").mkdir()
    (tmp_path / "conf/recipe.py").write_text("def double(samples): return 2 * sum(samples)")
    (tmp_path / "eager.py").write_text(
        "import rankwise\n"
        "def total(samples): return sum(samples)\n"
        "list(rankwise.DataLoader(range(2), num_workers=1, collate_fn=total))\n"
    )
    output = run_script(f"""
        import importlib.util, sys, rankwise
        spec = importlib.util.spec_from_file_location("recipe", "{tmp_path}/conf/recipe.py")
        recipe = sys.modules["recipe"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(recipe)
        print(list(rankwise.DataLoader(range(4), 4, num_workers=1, collate_fn=recipe.double)))
        try:
            import eager
        except rankwise.DataError as error:
            print(error)
    """)
    assert output.startswith("[12]\n")
    assert "a loader's worker cannot start workers" in output


def backing_of(array):
    """The device, inode and name of what an array is mapped from."""
    with open("/proc/self/maps") as maps:
        for line in maps:
            span, _, _, *backing = line.split()
            start, end = (int(address, 16) for address in span.split("-"))
            if start <= array.ctypes.data < end:
                return " ".join(backing)


def test_workers_share_large_arrays_and_map_files_again(pool, tmp_path):
    np.save(tmp_path / "rows.npy", np.arange(4000).reshape(1000, 4))
    mapped = np.load(tmp_path / "rows.npy", mmap_mode="r")[900:10:-2, 1:]
    large, strided = np.arange(100_000), np.arange(100_000)[::3]

    def make(i):
        large[0] += 1
        return *map(backing_of, (large[50_000:], strided, mapped)), mapped[i].tolist(), large[0]

    first, second = DataLoader(Made(2, make), None, workers=pool)
    assert first[:3] == second[:3]
    assert "memfd:rankwise" in first[0] and "memfd:rankwise" in first[1]
    assert "rows.npy" in first[2]
    assert [first[3], second[3]] == mapped[:2].tolist()
    assert (first[4], second[4], large[0]) == (1, 1, 0)


def test_sliding_windows_are_not_spelled_out(pool):
    windows = np.lib.stride_tricks.sliding_window_view(np.arange(5000), 1000)[7::2]
    (sample,) = DataLoader(Made(1, lambda i: (windows.strides, windows[-1])), None, workers=pool)
    assert sample[0] == windows.strides
    assert sample[1].tolist() == windows[-1].tolist()


def test_what_cannot_be_pickled_is_explained(pool):
    lock = threading.Lock()
    with pytest.raises(ConfigError, match=r"cannot send the dataset.*lock"):
        iter(DataLoader(Made(1, lambda i: lock), workers=pool))
    with pytest.raises(DataError, match=r"pickling the batch of samples \[0\]"):
        list(DataLoader(Made(1, lambda i: threading.Lock()), workers=pool))
    assert list(DataLoader(Made(1, lambda i: lock))) == [[lock]]


def test_when_workers_see_changes_to_the_dataset(pool):
    class Offset:
        size, offset = 1, 0

        def __len__(self):
            return self.size

        def __getitem__(self, index):
            return self.offset

    class ByEpoch(Offset):
        def set_epoch(self, epoch):
            self.offset = epoch

    def before_and_after(dataset, change, **options):
        loader = DataLoader(dataset, None, workers=pool, **options)
        before = list(loader)
        vars(dataset).update(change)
        loader.set_epoch(5)
        return before + list(loader)

    assert before_and_after(Offset(), {"offset": 3}) == [0, 3]
    assert before_and_after(Offset(), {"offset": 3}, persistent_workers=True) == [0, 0]
    assert before_and_after(Offset(), {"offset": 3}, persistent_workers=False) == [0, 3]
    assert before_and_after(Offset(), {"offset": 3, "size": 2}) == [0, 3, 3]
    assert before_and_after(ByEpoch(), {}) == [0, 5]
    assert before_and_after(ByEpoch(), {}, persistent_workers=True) == [0, 5]


def test_worker_init_fn_runs_once_in_each_worker(pool):
    def initialise(worker):
        info = rankwise.get_worker_info()
        info.dataset.calls = [*info.dataset.calls, (worker, info.id, info.num_workers)]

    dataset = Made(2, lambda i: rankwise.get_worker_info().dataset.calls)
    dataset.calls = []
    loader = DataLoader(dataset, None, workers=pool, worker_init_fn=initialise)
    assert [*loader, *loader] == [[(0, 0, 2)], [(1, 1, 2)]] * 2
    assert rankwise.get_worker_info() is None
    with pytest.raises(DataError, match=r"worker_init_fn failed(.|\n)*ZeroDivisionError"):
        list(DataLoader(dataset, workers=pool, worker_init_fn=lambda worker: 1 / 0))


def test_native_sources_run_no_python_unless_it_has_a_say(tmp_path, run_script):
    class Negated(rankwise.TokenDataset):
        def __getitem__(self, index):
            return -super().__getitem__(index)

    np.arange(9, dtype=np.uint16).tofile(tmp_path / "tokens.bin")
    arguments = (tmp_path / "tokens.bin", 4, "uint16")
    tokens, pool = rankwise.TokenDataset(*arguments), rankwise.WorkerPool(1)
    windows = np.array([range(5), range(4, 9)])

    def only_batch(dataset, **options):
        (batch,) = DataLoader(dataset, 2, workers=pool, **options)
        return batch.tolist()

    assert only_batch(tokens) == windows.tolist()
    assert only_batch(tokens, sampler=[1, 0]) == windows[::-1].tolist()
    with pytest.raises(DataError, match="sample 2 is outside a dataset of 2"):
        only_batch(tokens, sampler=[2])
    in_a_new_process = f"""
        import rankwise
        tokens = rankwise.TokenDataset("{tmp_path}/tokens.bin", 4, "uint16")
        loader = rankwise.DataLoader(tokens, num_workers=1)
        print(len(list(loader)), "numpy" in open(f"/proc/{{loader.worker_pids[0]}}/maps").read())
    """
    assert run_script(in_a_new_process) == "2 False\n"
    assert only_batch(tokens, collate_fn=sum) == windows.sum(axis=0).tolist()
    assert only_batch(Negated(*arguments)) == (-windows).tolist()
    os.truncate(tmp_path / "tokens.bin", 10)
    with pytest.raises(DataError, match="1 samples here, but 2 in the trainer"):
        only_batch(tokens)


@pytest.mark.parametrize(
    ("dataset", "options", "message"),
    [
        (7, {}, "needs __len__ and __getitem__, or __iter__"),
        ([1], {"batch_size": 0}, "batch_size must be from 1"),
        ([1], {"batch_size": 2.0}, "batch_size must be a whole number"),
        ([1], {"num_workers": -1}, "num_workers must be from 0"),
        ([1], {"num_workers": 1025}, "to 1024, got 1025"),
        ([1], {"batch_size": 2**24 + 1}, "to 16777216, got"),
        ([1], {"prefetch_factor": 257}, "to 256, got 257"),
        (range(2**62 + 1), {}, "the dataset's length must be from 0"),
        ([1], {"workers": 2}, "must be a WorkerPool"),
        ([1], {"seed": -1}, "seed must be from 0"),
        ([1], {"timeout": -1}, "timeout must be"),
        ([1], {"prefetch_factor": 0}, "prefetch_factor must be from 1"),
        ([1], {"sampler": [0], "shuffle": True}, "shuffle cannot be used with sampler"),
        ([1], {"batch_sampler": [[0]], "batch_size": 2}, "batch_size cannot be used with"),
        ({1}, {"shard": True}, "shard cannot be used with an iterable dataset"),
    ],
)
def test_bad_arguments_are_named(dataset, options, message):
    with pytest.raises(ConfigError, match=message):
        iter(DataLoader(dataset, **options))
