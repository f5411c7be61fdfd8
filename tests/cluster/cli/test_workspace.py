"""submit --workdir and push, in an image that has only busybox."""

import os
import subprocess

from harness.paths import REPO
from harness.plugin import rankwise
from harness.proxy import Proxy
from harness.waiting import wait_until

IMAGE = ("--image", "testbed.local/busybox:1", "--launch", "Ranks")
# Each rank tells the code that it runs, and how often a stop has let it save.
PROGRAM = """#!/bin/sh
trap 'echo saved >> saves; exit' TERM
echo "runs $(cat lib/edition) in attempt $RANKWISE_ATTEMPT after $(cat saves | wc -l) saves"
[ ! -e broken ] || { echo this is broken; exit 3; }
sleep 1000 & wait
"""


def project(folder, edition="first"):
    (folder / "lib").mkdir(parents=True, exist_ok=True)
    (folder / "lib/edition").write_text(edition)
    (folder / "run").write_text(PROGRAM)
    (folder / "run").chmod(0o750)
    return folder


def submit(namespace, name, folder, *flags, command=("./run",), code=0):
    return rankwise(
        namespace, "submit", name, *IMAGE, "--workdir", folder, *flags, "--", *command, code=code
    )


def stored(namespace, role="part"):
    secrets = namespace.kubectl("get", "secrets", f"-l=rankwise.dev/code={role}", "-o=name")
    return set(secrets.stdout.split())


def await_line(namespace, job, line, count):
    return wait_until(lambda: namespace.logs(job), lambda logs: logs.count(line) >= count)


def await_members(namespace, job):
    wait_until(
        lambda: namespace.status(job), lambda s: s.get("set", {}).get("roster", {}).get("taken")
    )


def names(namespace, job):
    return {pod["metadata"]["name"] for pod in namespace.pods(job)}


def test_a_sweep_shares_one_copy_which_goes_with_its_last_job(namespace, tmp_path):
    project(tmp_path)
    (tmp_path / "large").write_bytes(os.urandom(2_500_000))
    (tmp_path / "link").symlink_to("lib/edition")
    (tmp_path / ".gitignore").write_text("*.key\n")
    (tmp_path / "private.key").touch()
    namespace.kubectl("create", "secret", "generic", "keys", "--from-literal=KEY=opensesame")
    flags = ["--label=sweep=s", "--setup=touch made", "--secret=keys", "--secret=keys:/keys"]
    script = (
        "echo $RANKWISE_JOB_NAME $KEY $(cat /keys/KEY link) $(stat -c '%a %N' run) *; wc -c <large"
    )
    first = submit(namespace, "a", tmp_path, *flags, command=["sh", "-c", script])
    assert "uploaded 3 of 3 MiB" in first.stderr
    parts = stored(namespace)
    second = submit(namespace, "b", tmp_path, flags[0], "--restart-limit=0", command=["false"])
    assert "uploaded" not in second.stderr and len(parts) == 3 and stored(namespace) == parts

    outcomes = rankwise(namespace, "wait", "-l", "sweep=s", code=1).stdout.splitlines()
    assert [line.split()[1].rstrip(":") for line in outcomes] == ["Succeeded", "Failed"]
    assert "matches" in rankwise(namespace, "wait", "-l", "sweep=t", code=2).stderr
    assert rankwise(namespace, "logs", "a").stdout.splitlines() == [
        "[rank 0] a opensesame opensesamefirst 750 run large lib link made run",
        "[rank 0] 2500000",
    ]
    assert (
        "submit --replace" in rankwise(namespace, "push", "b", "--workdir", tmp_path, code=2).stderr
    )

    namespace.kubectl("delete", "tj", "a")
    submit(namespace, "b", tmp_path, "--replace", "--follow", command=["cat", "link"])
    wait_until(lambda: stored(namespace), lambda now: len(now) == 3)
    namespace.kubectl("delete", "tj", "b")
    wait_until(lambda: not stored(namespace) | stored(namespace, "index"))


def test_a_push_switches_members_spares_and_replacements(namespace, tmp_path):
    (project(tmp_path) / "old").touch()
    submit(namespace, "a", tmp_path, "--nodes=2", "--restart-limit=0")
    namespace.kubectl("patch", "tj", "a", "--type=merge", '-p={"spec": {"spares": 1}}')
    wait_until(lambda: namespace.status("a").get("sparesReady"))
    pods, first_code = names(namespace, "a"), stored(namespace)

    (project(tmp_path, "second") / "old").unlink()
    with Proxy(namespace.cluster) as proxy:
        proxy.fail("PATCH", "/trainingjobs/a", status=500, times=None)
        rankwise(
            namespace, "push", "a", "--workdir", tmp_path, "--kubeconfig", proxy.kubeconfig, code=2
        )
    assert namespace.get("tj", "a")["spec"]["workspace"]["revision"] == 1
    assert rankwise(namespace, "exec", "a", "--", "cat", "lib/edition").stdout == "first"

    (project(tmp_path, "third") / "broken").touch()
    assert (
        "this is broken" in rankwise(namespace, "push", "a", "--workdir", tmp_path, code=1).stderr
    )
    assert namespace.status("a")["workspace"]["phase"] == "Failed"
    (project(tmp_path, "fourth") / "broken").unlink()
    rankwise(namespace, "push", "a", "--workdir", tmp_path)
    assert "runs second" not in await_line(
        namespace, "a", "runs fourth in attempt 2 after 1 saves", 2
    )
    assert rankwise(namespace, "exec", "a", "--rank=1", "--", "ls").stdout == "lib\nrun\nsaves\n"
    assert names(namespace, "a") == pods
    assert not first_code & wait_until(lambda: stored(namespace), lambda now: len(now) == 1)

    for attempt, lost in ((3, "a-0-0"), (4, "a-0-1")):  # for the spare, and then for a new pod
        namespace.kubectl("delete", "pod", lost)
        await_line(namespace, "a", f"runs fourth in attempt {attempt}", 2)
    status = namespace.status("a")
    assert status["restarts"] == 0 and "runs fourth" in status["losses"][0]["logTail"]
    logs = rankwise(namespace, "logs", "a", "--attempt=2")
    assert "the log of a-0-0 is gone" in logs.stderr and "[a-0-0] runs" in logs.stdout


def test_the_same_code_again_undoes_edits_in_a_pod(namespace, tmp_path):
    submit(namespace, "a", project(tmp_path), "--setup=cat ./lib/edition; true")
    await_members(namespace, "a")
    await_line(namespace, "a", "runs first", 1)
    rankwise(namespace, "exec", "a", "--", "sh", "-c", "echo edited > lib/edition")
    rankwise(namespace, "push", "a", "--workdir", tmp_path)
    assert "lib/edition has changed" in await_line(namespace, "a", "runs first in attempt 1", 1)
    assert "[node 0] first\n" in rankwise(namespace, "logs", "a", "--attempt=0").stdout


def test_pushed_code_that_does_nothing_does_not_end_the_job(namespace, tmp_path):
    script = tmp_path / "train.py"
    script.write_text(
        "import time, rankwise\nrankwise.ProcessState().report(1, 2)\ntime.sleep(1000)"
    )
    host = subprocess.check_output([REPO / "scripts/host-image"], text=True).split()
    rankwise(namespace, "submit", "a", *host, "--workdir", tmp_path, "--", "python", "train.py")
    wait_until(lambda: namespace.status("a").get("progress"))
    await_members(namespace, "a")
    script.write_text("")
    refused = rankwise(namespace, "push", "a", "--workdir", tmp_path, code=1)
    assert "waits for a push" in refused.stderr and "exited with code 0" in refused.stderr
    script.write_text("import rankwise\nrankwise.ProcessState().report(2, 2)")
    rankwise(namespace, "push", "a", "--workdir", tmp_path)
    status = namespace.await_end("a")
    assert (status["phase"], status["restarts"]) == ("Succeeded", 0)


def test_a_job_waits_for_a_push_only_so_long(namespace, tmp_path):
    manifest = submit(namespace, "a", project(tmp_path), "--restart-limit=0", "--dry-run").stdout
    namespace.kubectl(
        "apply", "-f-", input=manifest.replace("workspace: {}", "workspace: {waitSeconds: 3}")
    )
    wait_until(lambda: "waiting for its code" in namespace.status("a").get("message", ""))
    rankwise(namespace, "push", "a", "--workdir", tmp_path)
    await_members(namespace, "a")
    (tmp_path / "broken").touch()
    rankwise(namespace, "push", "a", "--workdir", tmp_path, code=1)
    status = namespace.await_end("a")
    assert (status["phase"], status["attempt"]) == ("Failed", 2)


def test_without_the_right_to_exec_a_push_gets_new_pods(namespace, tmp_path):
    submit(namespace, "a", project(tmp_path))
    rights = ["--verb=*", "--resource=secrets,pods,trainingjobs"]
    namespace.kubectl("create", "role", "pusher", *rights)
    namespace.kubectl("create", "rolebinding", "pusher", "--role=pusher", "--user=pusher")
    await_members(namespace, "a")
    pushed = rankwise(
        namespace, "push", "a", "--workdir", project(tmp_path, "second"), "--as=pusher"
    )
    assert "so the job gets new pods" in pushed.stderr and "pods/exec" in pushed.stderr
    await_line(namespace, "a", "runs second", 1)
    assert names(namespace, "a") == {"a-1-0"}


def test_a_failing_setup_shows_its_output_in_status(namespace, tmp_path):
    setup = "--setup=echo no such package: $(cat lib/edition); exit 4"
    submit(namespace, "a", project(tmp_path), setup, "--restart-limit=0")
    namespace.await_end("a")
    view = rankwise(namespace, "status", "a").stdout
    assert "| no such package: first" in view and "setup.command exited with code 4" in view


def test_code_that_cannot_be_stored_leaves_no_job(namespace, tmp_path):
    with Proxy(namespace.cluster) as proxy:
        proxy.fail("POST", "secrets", status=403, message="quota exceeded")
        refused = submit(
            namespace, "a", project(tmp_path), "--kubeconfig", proxy.kubeconfig, code=2
        )
    assert "quota exceeded" in refused.stderr and not namespace.get("tj")["items"]
