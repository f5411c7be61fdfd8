"""The verbs that talk to a cluster, run through kubectl on real pods."""

import contextlib
import json
import os
import pty
import re
import subprocess

import pytest
from harness.plugin import plugin, rankwise, shell_job
from harness.proxy import Proxy
from harness.waiting import wait_until

IMAGE = "testbed.local/busybox:1"


def command(namespace, *args):
    return namespace.cluster.command("kubectl", "rankwise", "-n", namespace.name, *args)


@contextlib.contextmanager
def running(namespace, *args, stdout):
    env = {**namespace.cluster.env, "TERM": "xterm", "NO_COLOR": ""}
    with subprocess.Popen(command(namespace, *args), env=env, stdout=stdout) as process:
        try:
            yield process
        finally:
            process.kill()


def test_a_submitted_script_is_followed_through_a_restart(namespace, tmp_path):
    script = tmp_path / "train.sh"
    script.write_text(
        'printf "\\033[2Jattempt $RANKWISE_ATTEMPT $1\\n"\n'
        '[ "$RANKWISE_ATTEMPT" = 0 ] || exit 0\n'
        '[ "$RANK" = 3 ] || exec sleep 600\n'
        "echo out of luck; exit 7\n"
    )
    size = ["--nodes", "2", "--processes-per-node", "2", "--launch", "Ranks"]
    submit = ["submit", "a", "--image", IMAGE, *size, "--script", script]
    assert "(server dry run)" in rankwise(namespace, *submit, "--dry-run=server").stdout
    followed = rankwise(namespace, *submit, "--follow", "--", "--fast").stdout.splitlines()
    assert {f"[rank {rank}] attempt 1 --fast" for rank in range(4)} < set(followed)

    assert sorted(rankwise(namespace, "logs", "tj/a").stdout.splitlines()) == sorted(followed[2:])
    stamped = rankwise(namespace, "logs", "a", "-f", "--timestamps").stdout.splitlines()
    attempts = [line.split()[4] for line in stamped if re.match(r"\[rank.*--fast", line)]
    assert attempts == sorted(attempts)
    assert rankwise(namespace, "logs", "a", "--rank", "3").stdout.splitlines() == [
        f"[rank 3] {text}" for text in ("attempt 0 --fast", "out of luck", "attempt 1 --fast")
    ]
    assert (
        rankwise(namespace, "logs", "a", "--rank=3", "--attempt=1").stdout
        == "[rank 3] attempt 1 --fast\n"
    )
    assert "attempts 0 to 1" in rankwise(namespace, "logs", "a", "--attempt=2", code=2).stderr
    assert len(rankwise(namespace, "logs", "a", "--tail", "1").stdout.splitlines()) == 2
    assert "ranks 0 to 3" in rankwise(namespace, "logs", "a", "--rank", "4", code=2).stderr
    assert "limit of 1" in rankwise(namespace, "logs", "a", "--max-log-requests=1", code=2).stderr

    view = rankwise(namespace, "status", "a").stdout
    for part in ("Succeeded", "Restarts  1 of 3", "2-3    a-0-1", "| out of luck"):
        assert part in view
    job = json.loads(rankwise(namespace, "wait", "a", "-o", "json").stdout)
    (stored,) = [m for m in namespace.get("configmaps")["items"] if "train.sh" in m["data"]]
    assert stored["metadata"]["ownerReferences"][0]["uid"] == job["metadata"]["uid"]
    assert "already exists" in rankwise(namespace, *submit, code=2).stderr
    assert "final" in rankwise(namespace, "suspend", "a", code=2).stderr
    completed = namespace.cluster.kubectl(
        "__complete", "rankwise", "logs", "-n", namespace.name, ""
    )
    assert completed.stdout.split() == ["a", ":4"]


def test_logs_follow_through_cuts_and_new_pods_until_deletion(namespace, tmp_path):
    count = "i=0; while sleep 0.05; do echo $RANKWISE_ATTEMPT $((i += 1)); done"
    namespace.apply(shell_job("count", count))
    log = tmp_path / "log"

    def numbers(attempt):
        lines = log.read_text().split("\n")[:-1]
        return [int(line.split()[3]) for line in lines if line.startswith(f"[rank 0] {attempt} ")]

    with (
        Proxy(namespace.cluster) as proxy,
        log.open("w") as output,
        running(
            namespace, "logs", "-f", "count", "--kubeconfig", proxy.kubeconfig, stdout=output
        ) as logs,
    ):
        wait_until(lambda: len(numbers(0)) > 5 and proxy.matching("GET", "follow=true"))
        proxy.fail("GET", "/log", status=502)
        wait_until(lambda: proxy.cut_watches("/log"))
        before = len(numbers(0))
        wait_until(lambda: len(numbers(0)) > before + 5)
        assert "still Running" in rankwise(namespace, "wait", "count", "--timeout=0", code=3).stderr

        assert "count suspended" in rankwise(namespace, "suspend", "count").stdout
        wait_until(lambda: not namespace.pods("count"))
        kept = wait_until(lambda: rankwise(namespace, "logs", "count"), lambda logs: logs.stdout)
        assert "the log of count-0-0 is gone" in kept.stderr
        assert kept.stdout.startswith("[count-0-0] 0 ")
        assert "count resumed" in rankwise(namespace, "resume", "count").stdout
        wait_until(lambda: numbers(1))

        with running(
            namespace, "wait", "count", "--kubeconfig", proxy.kubeconfig, stdout=None
        ) as wait:
            wait_until(lambda: len(proxy.open_watches("trainingjobs")) == 2)
            namespace.kubectl("delete", "tj", "count")
            assert (wait.wait(90), logs.wait(90)) == (2, 0)
    for attempt in (0, 1):
        assert numbers(attempt) == list(range(1, len(numbers(attempt)) + 1))


def test_a_failure_is_the_exit_code_and_ends_the_live_view(namespace):
    namespace.apply(shell_job("doomed", "exit 9", suspend=True, restart={"limit": 0}))
    ours, theirs = pty.openpty()
    with running(namespace, "status", "-w", "doomed", stdout=theirs) as view:
        os.close(theirs)
        shown = os.read(ours, 4096)
        rankwise(namespace, "resume", "doomed")
        with contextlib.suppress(OSError):
            while chunk := os.read(ours, 4096):
                shown += chunk
        os.close(ours)
        assert view.wait(90) == 0
    assert b"\x1b[31mFailed" in shown.rpartition(b"F\x1b[J")[2]
    assert "Failed" in rankwise(namespace, "wait", "doomed", code=1).stdout
    assert "\x1b" not in rankwise(namespace, "status", "-w", "doomed").stdout
    assert "did you mean 'doomed'" in rankwise(namespace, "status", "domed", code=2).stderr
    assert "forbidden" in rankwise(namespace, "status", "doomed", "--as=nobody", code=2).stderr


@pytest.mark.parametrize(
    ("verb", "resource"),
    [("wait", "trainingjobs"), ("status -w", "pods"), ("logs -f", "trainingjobs")],
)
def test_following_without_the_right_to_watch_fails_with_the_cause(namespace, verb, resource):
    namespace.apply(shell_job("held", "true", suspend=True))
    with Proxy(namespace.cluster) as proxy:
        proxy.fail("WATCH", f"/{resource}", status=403, times=None, message="may not watch")
        line = command(namespace, *verb.split(), "held", "--kubeconfig", proxy.kubeconfig)
        result = subprocess.run(
            line, env=namespace.cluster.env, capture_output=True, text=True, timeout=90
        )
    assert result.returncode == 2 and "error: may not watch" in result.stderr


def test_render_gives_exactly_what_the_operator_creates(namespace):
    namespace.apply(
        shell_job("big", "true", pod={"nodeSelector": {"no": "such"}}, nodes=2, gpusPerNode=1)
    )
    wait_until(lambda: "Unschedulable" in rankwise(namespace, "status", "big").stdout)
    pods = wait_until(lambda: namespace.pods("big"), lambda pods: len(pods) == 2)
    agent_image = pods[0]["spec"]["initContainers"][0]["image"]
    flags = ["render", "-f-", "--agent-image", agent_image, "-o", "json"]
    rendered = json.loads(plugin(*flags, input=namespace.get("tj", "big")).stdout)["items"]
    for ours, real in zip(rendered, [namespace.get("service", "big"), *pods], strict=True):
        ours["metadata"]["name"] += "-copy"
        create = ["create", "--dry-run=server", "-f-", "-o", "json"]
        stored = json.loads(namespace.kubectl(*create, input=json.dumps(ours)).stdout)
        assert without_token_name(stored["spec"]) == without_token_name(real["spec"])
        for key in ("labels", "annotations", "ownerReferences"):
            assert stored["metadata"].get(key) == real["metadata"].get(key)


def without_token_name(spec):
    """The server gives the service account's volume a random name."""
    return re.sub(r"kube-api-access-\w+", "", json.dumps(spec))


def test_a_script_that_cannot_be_stored_leaves_no_job(namespace, tmp_path):
    (tmp_path / "t.py").touch()
    with Proxy(namespace.cluster) as proxy:
        proxy.fail("POST", "configmaps", status=403, message="quota exceeded")
        flags = ["--image", IMAGE, "--script", tmp_path / "t.py", "--kubeconfig", proxy.kubeconfig]
        assert "quota exceeded" in rankwise(namespace, "submit", "a", *flags, code=2).stderr
    assert not namespace.get("tj")["items"]


def test_a_cluster_without_the_chart_says_so(control_plane):
    for args in (["status", "a"], ["submit", "a", "--image", IMAGE]):
        assert (
            "install the Rankwise chart"
            in control_plane.kubectl("rankwise", *args, check=False).stderr
        )
