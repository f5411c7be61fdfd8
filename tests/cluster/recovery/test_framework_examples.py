"""Each framework's example fine-tunes distilgpt2 through three faults. `make test-frameworks`."""

import os
import re
from importlib.metadata import version

import pytest
from harness.examples import EXAMPLES, manifest, pretrained_model
from harness.host_pods import host_pod_spec
from harness.waiting import wait_until

pytestmark = [
    pytest.mark.skipif(
        not os.environ.get("RANKWISE_TEST_FRAMEWORKS"), reason="slow: see make test-frameworks"
    ),
    pytest.mark.timeout(900),
]
PACKAGES = {"hugging-face": "transformers", "lightning": "lightning", "jax": "jax"}
# The rank is the only process in its pod that has a heartbeat.
KILLS_THE_RANK = """
import glob, os
[maps] = [m for m in glob.glob("/proc/[0-9]*/maps") if "rankwise-heartbeat" in open(m).read()]
os.kill(int(maps.split("/")[2]), 9)
"""


def submit(namespace, example, folder):
    folder.mkdir()
    job, model = manifest(example), pretrained_model()
    job["metadata"]["name"] = folder.name
    command = ["python", EXAMPLES / example / "train.py", "--model", model, "--output", folder]
    command += ["--steps=12", "--length=16"]
    pod = host_pod_spec(command, folder, model.parents[1], env={"OMP_NUM_THREADS": 1})
    job["spec"]["template"]["spec"] = pod | {"terminationGracePeriodSeconds": 120}
    namespace.apply(job)


def weights(namespace, name):
    def status():
        return namespace.status(name)

    ended = wait_until(status, lambda s: s.get("phase") in ("Succeeded", "Failed"), 400)
    assert ended["phase"] == "Succeeded", f"{ended}\n{namespace.logs(name)}"
    return re.findall(r"weights (\w{16})", namespace.logs(name))[-1], ended


@pytest.mark.parametrize("example", PACKAGES)
def test_a_killed_rank_a_lost_pod_and_a_stop_change_no_bit(namespace, tmp_path, example):
    pytest.importorskip(PACKAGES[example])
    print(PACKAGES[example], version(PACKAGES[example]))
    submit(namespace, example, tmp_path / "calm")
    expected, _ = weights(namespace, "calm")
    submit(namespace, example, tmp_path / "disturbed")

    def await_log(pattern):
        def log():
            return namespace.kubectl("logs", "disturbed-0-0", check=False).stdout

        wait_until(log, lambda found: re.search(pattern, found, re.DOTALL), 200)

    def suspend(value):
        patch = f'-p={{"spec": {{"suspend": {value}}}}}'
        namespace.kubectl("patch", "tj/disturbed", "--type=merge", patch)

    await_log(r"step 3 loss|('loss'.*){3}")
    pod = namespace.live_pod("disturbed", 1)["metadata"]["name"]
    namespace.kubectl("exec", pod, "--", "python", "-c", KILLS_THE_RANK)
    await_log("resuming from the snapshot.*the restart into attempt 1")
    namespace.kubectl("delete", "pod", pod, "--grace-period=0", "--force")
    await_log("into attempt 1.*resuming from the snapshot.*the restart into attempt 2")
    suspend("true")
    wait_until(lambda: namespace.status("disturbed")["phase"] == "Suspended", timeout=200)
    suspend("false")

    found, status = weights(namespace, "disturbed")
    assert found == expected
    assert (status["restarts"], status["attempt"], status["failures"][0]["rank"]) == (1, 3, 1)
    print(status["restartSeconds"])
