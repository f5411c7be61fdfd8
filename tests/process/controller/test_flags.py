import os
import subprocess

import pytest
from harness.paths import BUILD


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--lease-name", "mine"], "--lease-name requires --lease-namespace"),
        (["--lease-namespace", ""], "--lease-namespace: the namespace is empty"),
        (["--namespace", ""], "--namespace: the namespace is empty"),
    ],
)
def test_a_flag_that_would_have_no_effect_is_refused(flags, cause):
    command = [BUILD / "bin/rankwise-operator", "--kubeconfig", os.devnull, *flags]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode == 2 and cause in result.stderr
