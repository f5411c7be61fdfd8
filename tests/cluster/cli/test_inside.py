"""What status, stacks and push tell and do in a job of Python ranks."""

import subprocess

from harness.paths import REPO
from harness.plugin import rankwise
from harness.waiting import wait_until

PROGRAM = """
import os, time
import rankwise, settings, uuid

def stuck():
    time.sleep(1000)

state = rankwise.ProcessState()
print("has", settings.EDITION, "loaded by", settings.LOADED_BY, "with", hasattr(uuid, "OURS"))
for step in range(1, 10**6):
    time.sleep(0.06 if state.rank == 2 else 0.02)
    state.report(step, loss=float("nan") if os.path.exists("diverge") else 1 / step)
    if state.rank == 2 and os.path.exists("hang"):
        os.remove("hang")
        stuck()
    if state.should_stop():
        break
"""


def submit(namespace, folder, *flags):
    (folder / "train.py").write_text(PROGRAM)
    write_settings(folder, "a")
    image = subprocess.check_output([REPO / "scripts/host-image"], text=True).split()
    rankwise(
        namespace, "submit", "a", *image, "--workdir", folder, *flags, "--", "python", "train.py"
    )
    wait_until(lambda: namespace.status("a").get("progress"))


def write_settings(folder, edition):
    (folder / "settings.py").write_text(
        f"import os\nEDITION, LOADED_BY = {edition!r}, os.getpid()\n"
    )


def test_a_slow_rank_a_broken_loss_and_a_stall_are_told_and_can_be_looked_into(namespace, tmp_path):
    submit(namespace, tmp_path, "--nodes=2", "--processes-per-node=2")
    wait_until(lambda: namespace.status("a")["progress"].get("slowestRank") == 2)
    rankwise(namespace, "exec", "a", "--", "touch", "diverge")
    wait_until(lambda: "loss is nan at step" in namespace.kubectl("events", "--for=tj/a").stdout)

    rankwise(namespace, "exec", "a", "--rank=2", "--", "touch", "hang")
    wait_until(lambda: "no progress since step" in namespace.status("a").get("message", ""))
    for _ in range(2):
        waiting, odd = rankwise(namespace, "stacks", "a").stdout.split("rank 2:\n")
        assert waiting.startswith("ranks 0-1, 3:\n") and odd.endswith(" in stuck\n")
    assert "ranks 0 to 3" in rankwise(namespace, "stacks", "a", "--rank=4", code=2).stderr
    rankwise(namespace, "exec", "a", "--", "sh", "-c", "exit 7", code=7)
    assert namespace.status("a")["attempt"] == 0

    timeout = '-p={"spec": {"restart": {"hangTimeoutSeconds": 15}}}'
    namespace.kubectl("patch", "tj", "a", "--type=merge", timeout)
    status = wait_until(lambda: namespace.status("a"), lambda status: status.get("failures"))
    [failure] = status["failures"]
    assert (failure["reason"], failure["rank"], status["set"]["number"]) == ("Hang", 2, 0)
    assert "in stuck" in failure["logTail"]


def test_a_push_preloads_again_only_what_it_has_changed(namespace, tmp_path):
    def push():
        rankwise(namespace, "push", "a", "--workdir", tmp_path)
        return last_start()

    def last_start():
        lines = rankwise(namespace, "logs", "a").stdout.splitlines()
        words = [line.split() for line in lines if "] has " in line][-1]
        return words[3], words[6], words[8]

    submit(namespace, tmp_path, "--preload=rankwise,settings,uuid")
    first = last_start()
    (tmp_path / "train.py").write_text(PROGRAM + "# edited\n")
    assert push() == first
    assert "train.py" in rankwise(namespace, "stacks", "a").stdout

    write_settings(tmp_path, "b")  # of the same size, and perhaps in the same second
    second = push()
    assert second[0] == "b" and second[1] != first[1]

    (tmp_path / "settings.py").write_text("EDITION = (")
    assert "SyntaxError" in rankwise(namespace, "push", "a", "--workdir", tmp_path, code=1).stderr
    write_settings(tmp_path, "c")
    third = push()
    assert third[0] == "c" and push() == third

    (tmp_path / "uuid.py").write_text("OURS = True\n")
    assert (third[2], push()[2]) == ("False", "True")
