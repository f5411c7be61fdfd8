"""Scripts for other frameworks, which know nothing of Rankwise, each as a job of two pods."""

import re
from pathlib import Path

import pytest
from harness.host_pods import host_pod_spec, training_job

SCRIPTS = Path(__file__).parent / "scripts"


@pytest.mark.parametrize(
    ("launcher", "script", "launch"),
    [
        ("python", "with_accelerate.py", "Ranks"),
        ("python", "with_lightning.py", "Ranks"),
        ("python", "with_ignite.py", "Ranks"),
        ("torchrun", "with_torch.py", "Node"),
    ],
)
def test_an_unchanged_script_trains_one_model(namespace, launcher, script, launch):
    pod = host_pod_spec([launcher, SCRIPTS / script], with_runtime=False)
    namespace.apply(training_job("client", pod, nodes=2, restart={"limit": 0}))

    status = namespace.await_end("client")

    logs = namespace.logs("client")
    assert (status["phase"], status["launch"]) == ("Succeeded", launch), logs
    weights = dict(re.findall(r"rank (\d) of 2: weights (\S+)", logs))
    assert sorted(weights) == ["0", "1"], logs
    assert weights["0"] == weights["1"]
