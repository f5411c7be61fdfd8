import os
import signal
import socket
import sys
import time

import pytest
from harness.in_rank import await_file, raises, signal_once_the_gil_is_free
from harness.ranks import Ranks, run_ranks, script_of

import rankwise


def test_waiters_fail_at_once_while_the_first_rank_lives_on(tmp_path):
    def rank(state, folder):
        if state.rank == 2:
            await_file(folder / "told-1")  # nobody waits for a late rank to hear it
        if state.is_main_process:
            with raises(KeyError), state.main_process_first():
                raise KeyError("vocabulary")
            await_file(folder / "told-2")
        else:
            message = "rank 0 failed in main_process_first: KeyError: 'vocabulary'"
            with raises(rankwise.PeerError, message), state.main_process_first():
                sys.exit("the body ran")
            (folder / f"told-{state.rank}").touch()
        return state.all_gather(state.rank)

    assert run_ranks(rank, tmp_path, 3) == [[0, 1, 2]] * 3


def test_waiters_outwait_the_timeout_while_the_first_rank_works(tmp_path):
    def rank(state, folder):
        state.wait_for_everyone()
        state.set_timeout(2)
        with state.local_main_process_first():
            if state.rank == 2:
                time.sleep(3)
                (folder / "done").touch()
            return state.rank == 0 or (folder / "done").exists()

    assert run_ranks(rank, tmp_path, 4, nodes=2) == [True] * 4


@pytest.mark.parametrize(("frozen", "message"), [(0, "does not answer"), (1, "did not arrive")])
def test_a_first_rank_that_freezes_is_named(tmp_path, frozen, message):
    def rank(state, folder, frozen, message):
        state.wait_for_everyone()
        if state.rank == frozen:
            with state.local_main_process_first():
                (folder / "freezing").touch()
                os.kill(os.getpid(), signal.SIGSTOP)
        await_file(folder / "freezing")
        state.set_timeout(0.5)
        with raises(TimeoutError, f"rank {frozen} {message}"), state.local_main_process_first():
            pass

    with Ranks(script_of(rank, tmp_path, frozen, message), tmp_path, 2, nodes=2) as ranks:
        assert ranks.processes[1 - frozen].wait(90) == 0, ranks.outputs()


def test_timeouts_and_mismatches_are_named_and_the_ranks_stay_in_step(tmp_path):
    def rank(state, folder):
        state.wait_for_everyone()
        if state.rank != 1:
            await_file(folder / "timed-out")
        with raises(rankwise.TimeoutError, "wait_for_everyone", "ranks 0, 2 did not arrive"):
            state.wait_for_everyone(timeout=0.1)
        (folder / "timed-out").touch()
        with raises(rankwise.Error, "rank 2 called all_gather", "broadcast(root=0)"):
            state.all_gather(1) if state.rank == 2 else state.broadcast(1)
        return state.broadcast(state.rank, root=1)

    assert run_ranks(rank, tmp_path, 3) == [1, 1, 1]


def test_a_missing_rank_0_is_named(tmp_path):
    def rank(state, folder):
        if state.rank == 1:
            with raises(TimeoutError, "rank 0 did not arrive"):
                state.wait_for_everyone(timeout=0.1)

    run_ranks(rank, tmp_path, 2)


@pytest.mark.parametrize("victim", [0, 1])
def test_a_forked_child_neither_poses_as_its_rank_nor_hides_its_death(tmp_path, victim):
    def rank(state, folder, victim):
        state.should_stop()
        if state.rank != victim:
            with raises(rankwise.PeerError, f"rank {victim} has exited"):
                state.wait_for_everyone()
            return
        if (child := os.fork()) == 0:
            os.kill(os.getpid(), signal.SIGTERM)
            os._exit(0)
        assert os.waitpid(child, 0)[1] == signal.SIGTERM
        if os.fork() == 0:
            assert rankwise.ProcessState().rank == victim
            with raises(rankwise.Error, f"child of rank {victim}"):
                state.wait_for_everyone()
            (folder / "refused").touch()
            signal.pause()
        await_file(folder / "refused")
        os.kill(os.getpid(), signal.SIGKILL)

    with Ranks(script_of(rank, tmp_path, victim), tmp_path, 2) as ranks:
        ranks.wait([-signal.SIGKILL if rank == victim else 0 for rank in range(2)])


def test_ranks_forked_from_a_process_with_a_state_read_their_own(tmp_path):
    def parent(state, folder):
        children = []
        for rank in "01":
            if (child := os.fork()) == 0:
                os.environ.update(RANK=rank, LOCAL_RANK=rank, WORLD_SIZE="2", LOCAL_WORLD_SIZE="2")
                os._exit(state.all_gather(state.rank) != [0, 1])
            children.append(child)
        return [os.waitpid(child, 0)[1] for child in children]

    assert run_ranks(parent, tmp_path, 1) == [[0, 0]]


@pytest.mark.parametrize(("nodes", "address"), [(1, "127.0.0.1"), (3, "::1"), (3, "[::1]")])
def test_rank_0_may_vanish_right_after_its_last_collective(tmp_path, nodes, address):
    def rank(state, folder):
        data = state.broadcast(bytes(8 << 20) if state.is_main_process else None)
        if state.is_main_process:
            os._exit(0)
        assert len(data) == 8 << 20

    if "::" in address and not ipv6_loopback_works():
        pytest.skip("this machine has no IPv6 loopback address")
    with Ranks(script_of(rank, tmp_path), tmp_path, 3, nodes, {"MASTER_ADDR": address}) as ranks:
        ranks.wait()


def ipv6_loopback_works():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


def test_ctrl_c_ends_a_wait_and_other_threads_run_meanwhile(tmp_path):
    def rank(state, folder):
        def interrupt(wait):
            signal_once_the_gil_is_free(signal.SIGINT)
            with raises(KeyboardInterrupt):
                wait()

        signal.signal(signal.SIGINT, signal.default_int_handler)
        if state.is_main_process:
            await_file(folder / "gave-up-connecting")
            state.wait_for_everyone()
            await_file(folder / "gave-up-waiting")
            assert state.all_gather_bytes(b"late") == [b"late", b"early"]
        else:
            interrupt(state.main_process_first().__enter__)
            (folder / "gave-up-connecting").touch()
            state.wait_for_everyone()
            interrupt(lambda: state.all_gather_bytes(b"early"))
            (folder / "gave-up-waiting").touch()
        return state.broadcast("in step")

    assert run_ranks(rank, tmp_path, 2) == ["in step"] * 2


def test_a_collective_in_a_signal_handler_is_an_error_and_not_a_deadlock(tmp_path):
    def rank(state, folder):
        if state.is_main_process:
            signal.signal(signal.SIGALRM, lambda *_: state.should_stop())
            signal_once_the_gil_is_free(signal.SIGALRM)
            with raises(rankwise.Error, "signal handler"):
                state.wait_for_everyone()

    run_ranks(rank, tmp_path, 2)


def test_nccl_without_a_gpu_is_a_clear_error(tmp_path):
    def rank(state, folder):
        with raises(rankwise.ConfigError, "the backend is nccl, which needs a GPU"):
            return state.device

    run_ranks(rank, tmp_path, 1, env={"RANKWISE_BACKEND": "nccl", "CUDA_VISIBLE_DEVICES": ""})
