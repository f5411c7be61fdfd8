"""The agent as PID 1 of a real container."""

from pathlib import Path

import pytest
from harness.host_pods import training_job

# The second attempt checks that nothing is left of the first, not even a zombie.
SCRIPT = """
if [ "$RANKWISE_ATTEMPT" = 1 ]; then
  grep -l -e '(dd)' -e '(sleep)' /proc/[0-9]*/stat && exit 1
  exit 0
fi
(setsid sleep 600 &)
[ "$RANK" = 1 ] && exec dd if=/dev/zero of=/dev/null bs=200M count=1
exec sleep 600
"""


@pytest.mark.skipif(
    Path("/sys/fs/cgroup/cgroup.controllers").exists(),
    reason="with cgroup v2, the kubelet has an OOM kill take the whole container",
)
def test_an_oom_kill_is_named_and_restarted_in_a_locked_down_container(namespace):
    container = {
        "name": "trainer",
        "image": "testbed.local/busybox:1",
        "command": ["sh", "-c", SCRIPT],
        "resources": {"limits": {"memory": "48Mi"}},
        "securityContext": {"runAsUser": 65534, "readOnlyRootFilesystem": True},
    }
    shape = {"launch": "Ranks", "processesPerNode": 2, "restart": {"limit": 1}}
    namespace.apply(training_job("oom", {"containers": [container]}, **shape))
    status = namespace.await_end("oom")
    assert status["phase"] == "Succeeded", namespace.logs("oom")
    [failure] = status["failures"]
    assert (failure["rank"], failure["reason"], failure["exitCode"]) == (1, "OOMKilled", 137)
