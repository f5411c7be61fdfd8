"""A driver that is there and does not start, as without its fabric manager."""

import subprocess

import pytest

DRIVER = """
int cuInit(unsigned flags) { return 802; }
int cuGetErrorString(int status, const char** text) {
  *text = "system not yet initialized";
  return 0;
}
"""


@pytest.fixture
def broken(launches):
    library = launches.folder / "libcuda.so.1"
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-xc", "-", "-o", library], input=DRIVER.encode(), check=True
    )
    return {"LD_LIBRARY_PATH": launches.folder, "NVIDIA_VISIBLE_DEVICES": "GPU-1234"}


def test_a_pod_names_the_fault_and_starts_no_rank(launches, broken):
    output = launches.pod(0, 1, "echo", "on the CPU", env=broken).finish(1)
    assert "cuInit failed with 802: system not yet initialized" in output
    assert "on the CPU" not in output


def test_the_runtime_takes_the_cpu_only_when_told_to(launches, broken):
    script = launches.script("import rankwise; print(rankwise.ProcessState().backend)")
    broken.pop("NVIDIA_VISIBLE_DEVICES")
    assert "system not yet initialized" in launches.run(script, env=broken).finish(1)
    assert launches.run(script, env={**broken, "RANKWISE_BACKEND": "gloo"}).finish() == "gloo\n"
