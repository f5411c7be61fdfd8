"""Real agents that follow rosters."""

import signal
from pathlib import Path

import pytest
from harness.launches import is_alive
from harness.members import Members
from harness.waiting import wait_until

SCRIPT = "mark(f'{ATTEMPT}-{RANK}'); linger()"


def parent_of(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[1]


@pytest.mark.parametrize("lost", [0, 1], ids=["the coordinator", "another"])
def test_a_survivor_keeps_its_interpreter_and_pays_nothing(launches, lost):
    members = Members(launches, 2, "--preload=json", launches.script(SCRIPT))
    survivor, spare = 1 - lost, members.add()
    members.await_spare(spare)
    members.hand_over([1], term=1, spares=[spare])
    old_rank = launches.marked("0-0", "0-1")[survivor]
    interpreter = parent_of(old_rank)

    members.agents[lost].process.kill()
    wait_until(lambda: not is_alive(old_rank))
    members.hand_over([survivor, spare], 2, replaced={lost: spare}, coordinator=survivor)

    assert parent_of(launches.marked("1-0", "1-1")[survivor]) == interpreter
    report = members.hand_over([survivor], term=1)
    assert (report["presence"]["term"], report["attempt"], report["restarts"]) == (2, 1, 0)
    assert "ranks start cold" not in members.agents[spare].output()


def test_a_retired_member_that_wakes_is_refused_and_disturbs_nothing(launches):
    members = Members(launches, 2, launches.script(SCRIPT))
    spare, retired = members.add(), members.agents[1]
    members.await_spare(spare)
    launches.marked("0-0", "0-1")

    retired.process.send_signal(signal.SIGSTOP)
    members.hand_over([0], term=2, replaced={1: spare})
    ranks = launches.marked("1-0", "1-1")
    retired.process.send_signal(signal.SIGCONT)

    assert "term 2" in retired.finish(1)
    assert all(map(is_alive, ranks))
    report = members.hand_over([0], term=2, replaced={1: spare})
    assert (report["outcome"], report["attempt"], report["restarts"]) == ("running", 1, 0)
