"""The life and death of worker processes."""

import gc
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from harness.datasets import Made, epochs, first_time, noisy
from harness.waiting import wait_until

import rankwise
from rankwise import DataError, DataLoader

GPU_VARIABLES = ("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES")


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] not in "ZX"
    except (FileNotFoundError, ProcessLookupError):
        return False


def descriptors(pid):
    return len(os.listdir(f"/proc/{pid}/fd"))


def test_the_same_workers_serve_epochs_breaks_and_validation(pool):
    pids = Made(50, lambda i: os.getpid())
    train, validation = (DataLoader(pids, None, workers=pool) for _ in range(2))
    seen = set()
    for _ in range(3):
        seen.add(next(iter(train)))
        seen.update(train, validation)
    assert seen == set(pool.pids) == set(train.worker_pids)


def test_a_killed_worker_is_replaced_and_its_batch_is_unchanged(pool, tmp_path):
    dataset = noisy(12)

    def make(index):
        if index == 5 and first_time(tmp_path / "died"):
            os.kill(os.getpid(), signal.SIGKILL)
        return dataset[index]

    before = pool.pids
    assert epochs(DataLoader(Made(12, make), 2, workers=pool, seed=0), 2) == epochs(
        DataLoader(dataset, 2, seed=0), 2
    )
    assert len(set(pool.pids) - set(before)) == 1


def test_a_sample_that_keeps_killing_workers_is_an_error(pool):
    batches = iter(DataLoader(Made(4, lambda i: os._exit(3) if i == 1 else i), 2, workers=pool))
    with pytest.raises(DataError, match=r"3 workers .* sample 1; the last exited with code 3"):
        next(batches)
    assert [batch.tolist() for batch in batches] == [[2, 3]]


@pytest.mark.parametrize("sampler", [None, range(6)])
def test_a_sample_that_raises_comes_with_its_index_and_traceback(workers, sampler):
    def read_label(index):
        return {0: 0, 1: 1, 2: 2, 4: 4, 5: 5}[index]

    loader = DataLoader(Made(6, read_label), 2, sampler=sampler, workers=workers)
    batches = iter(loader)
    next(batches)
    with pytest.raises(DataError, match=r"sample 3 failed(.|\n)*read_label(.|\n)*KeyError") as info:
        next(batches)
    assert workers or isinstance(info.value.__cause__, KeyError)
    assert loader.state_dict()["samples"] == 2
    assert [batch.tolist() for batch in batches] == [[4, 5]]


def test_an_error_may_hold_a_name_that_is_not_utf8(workers):
    def read(index):
        raise ValueError("cannot decode " + os.fsdecode(b"caf\xe9.jpg"))

    with pytest.raises(DataError, match=r"sample 0 failed(.|\n)*cannot decode caf\\udce9\.jpg"):
        list(DataLoader(Made(1, read), workers=workers))


def test_a_timeout_loses_nothing_and_is_counted_as_waiting(pool, tmp_path):
    def make(index):
        while not (tmp_path / "go").exists():
            time.sleep(0.005)
        return index

    loader = DataLoader(Made(2, make), None, workers=pool, timeout=0.05)
    batches, seen = iter(loader), []
    with pytest.raises(TimeoutError, match=r"timeout of 0\.05 s"):
        next(batches)
    assert loader.wait_seconds >= 0.05
    (tmp_path / "go").touch()
    while len(seen) < 2:
        try:
            seen.append(next(batches))
        except TimeoutError:
            continue
    assert seen == [0, 1]


def test_idle_workers_never_wake_and_closed_loaders_leave_nothing():
    def switches():
        statuses = (path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/status"))
        return [line for status in statuses for line in status.splitlines() if "ctxt" in line]

    def is_idle():
        before = switches()
        time.sleep(0.5)
        return switches() == before

    rankwise.WorkerPool(1)  # the template stays, with one descriptor
    gc.collect()
    ours = descriptors(os.getpid())
    pool = rankwise.WorkerPool(1)
    (pid,) = pool.pids
    loader = DataLoader(range(100), workers=pool)
    list(loader)
    wait_until(is_idle)
    theirs = descriptors(pid)
    for _ in range(10):
        cyclic = Made(3, int)
        cyclic.holds = (cyclic, np.zeros(10_000))
        list(DataLoader(cyclic, workers=pool))
    wait_until(lambda: descriptors(pid) <= theirs)
    del loader, pool
    assert not is_running(pid)
    assert descriptors(os.getpid()) <= ours


def test_workers_keep_serving_when_the_group_is_told_to_stop(run_script):
    output = run_script("""
        import os, signal, rankwise
        loader = rankwise.DataLoader(range(200), None, num_workers=2, prefetch_factor=1)
        pids, total = loader.worker_pids, 0
        for index in loader:
            if index == 5:
                for number in (signal.SIGTERM, signal.SIGINT):
                    signal.signal(number, lambda *_: None)
                    os.killpg(0, number)
            total += index
        print(total, loader.worker_pids == pids)
    """)
    assert output == "19900 True\n"


STUCK = """
    import os, signal, sys, rankwise
    signal.signal(signal.SIGINT, signal.default_int_handler)
    class Stuck:
        def __len__(self): return 2
        def __getitem__(self, index):
            os.write(1, f"{os.getpid()}\\n".encode())
            return sum(range(10**15))  # never releases the GIL
    loader = rankwise.DataLoader(Stuck(), num_workers=2)
    if os.fork() == 0:  # holds copies of the workers' sockets
        sys.stdin.read()
        os._exit(0)
    try:
        list(loader)
    except KeyboardInterrupt:
        sys.exit(42)
"""


@pytest.mark.parametrize(("number", "code"), [(signal.SIGKILL, -9), (signal.SIGINT, 42)])
def test_stuck_workers_end_with_their_parent(start_script, number, code):
    parent = start_script(STUCK)
    pids = [int(parent.stdout.readline()) for _ in range(2)]
    assert "/dev/shm" not in Path(f"/proc/{pids[0]}/maps").read_text()
    parent.send_signal(number)
    assert parent.wait() == code
    wait_until(lambda: not any(map(is_running, pids)))


def test_a_program_may_end_while_daemon_threads_iterate(run_script):
    source = """
        import threading, rankwise
        def consume(workers, started):
            for _ in rankwise.DataLoader(range(10**9), 100, num_workers=workers):
                started.set()
        for workers in (0, 1):
            started = threading.Event()
            threading.Thread(target=consume, args=(workers, started), daemon=True).start()
            started.wait()
        print("done")
    """
    assert run_script(source) == "done\n"


@pytest.mark.parametrize("hook", ["random.seed", "numpy.random.seed", "Rows.__getitem__"])
def test_and_while_one_is_in_python_code_that_the_loader_called(run_script, hook):
    source = f"""
        import random, sys, threading, time, numpy, rankwise
        class Rows(list): pass
        class SlowExit:
            def __del__(self, sleep=time.sleep): sleep(0.5)
        def stay(*_):
            inside.set()
            while True: time.sleep(0.001)
        inside, sys.slow_exit = threading.Event(), SlowExit()
        loader = rankwise.DataLoader(Rows(range(100)), 10, num_workers=0)
        {hook} = stay
        threading.Thread(target=list, args=(loader,), daemon=True).start()
        print(inside.wait(60))
    """
    assert run_script(source) == "True\n"


def test_batches_may_be_larger_than_dev_shm(run_script):
    mount = 'mount -t tmpfs -o size=1m tmpfs /dev/shm && exec "$@"'
    prefix = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"]
    if subprocess.run([*prefix, "true"], capture_output=True).returncode != 0:
        pytest.skip("cannot make a mount namespace")
    source = """
        import numpy as np, rankwise
        data = np.ones((32, 1 << 20), np.uint8)
        print(sum(int(batch.sum()) for batch in rankwise.DataLoader(data, 8, num_workers=2)) >> 20)
    """
    assert run_script(source, prefix=prefix) == "32\n"


def test_a_collators_module_sees_no_gpu_on_import(run_script, tmp_path):
    (tmp_path / "framework.py").write_text(
        "import os\n"
        f"AT_IMPORT = [os.environ.get(name) for name in {GPU_VARIABLES}]\n"
        "def collate(samples):\n"
        "    files = [os.path.realpath(entry) for entry in os.scandir('/proc/self/fd')]\n"
        "    return AT_IMPORT, '/dev/zero' in files\n"
    )
    source = """
        import json, os, framework, rankwise
        os.set_inheritable(os.open("/dev/zero", os.O_RDONLY), True)  # as a driver's would be
        loader = rankwise.DataLoader([0], num_workers=1, collate_fn=framework.collate)
        print(json.dumps([framework.collate([]), *loader]))
    """
    parent, worker = json.loads(run_script(source, **dict.fromkeys(GPU_VARIABLES, "0,1")))
    assert parent == [["0,1"] * 3, True]
    assert worker == [["", "", "-1"], False]


@pytest.mark.parametrize("value", ["0,1", None])
def test_the_parents_variables_never_change(monkeypatch, value):
    def environment():
        return dict(os.environ), subprocess.check_output(["env"])

    for name in GPU_VARIABLES:
        monkeypatch.setenv(name, value) if value else monkeypatch.delenv(name, raising=False)
    before = environment()
    rankwise.WorkerPool(1)
    assert environment() == before
    monkeypatch.setattr(sys, "executable", "/no/such/python")
    with pytest.raises(rankwise.Error, match="cannot start /no/such/python"):
        rankwise.WorkerPool(1)
    assert environment() == before
    monkeypatch.setattr(sys, "executable", "false")
    with pytest.raises(DataError, match="exited with code 1"):
        list(DataLoader([0], num_workers=1))
    assert environment() == before


def test_workers_find_rankwise_in_a_folder_with_a_colon(run_script, tmp_path):
    link = tmp_path / "a:b"
    link.symlink_to(Path(rankwise.__file__).parents[1])
    source = """
        import os, sys
        import rankwise

        link = os.environ["LINK"]
        home = os.path.realpath(link)
        sys.path[:] = [link if os.path.realpath(p) == home else p for p in sys.path]
        assert link in sys.path
        print(len(list(rankwise.DataLoader([1, 2, 3], num_workers=1, batch_size=1))))
    """
    assert run_script(source, LINK=str(link)) == "3\n"
