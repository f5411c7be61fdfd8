"""GPUs that do not work, through a stand-in for the driver; and `rankwise check` on real ones."""

import sys
from pathlib import Path

import pytest
from harness.c_libraries import build_library
from harness.gpu import gpu_count
from harness.launches import RANKWISE


@pytest.fixture(scope="module")
def stand_in(tmp_path_factory):
    folder = tmp_path_factory.mktemp("driver")
    build_library(Path(__file__).with_name("stand_in_driver.c"), folder / "libcuda.so.1")
    (folder / "nvidia/nccl/lib").mkdir(parents=True)
    (folder / "nvidia/nccl/lib/libnccl.so.2").symlink_to(folder / "libcuda.so.1")
    return folder


@pytest.fixture
def broken(stand_in):
    return {
        "LD_LIBRARY_PATH": stand_in,
        "NVIDIA_VISIBLE_DEVICES": "GPU-1234",
        "STAND_IN_FAULT": "driver",
    }


def test_a_pod_names_the_fault_and_starts_no_rank(launches, broken):
    output = launches.pod(0, 1, "echo", "on the CPU", env=broken).finish(1)
    assert "cuInit failed with 802: system not yet initialized" in output
    assert "on the CPU" not in output


def test_the_runtime_takes_the_cpu_only_when_told_to(launches, broken):
    script = launches.script("import rankwise; print(rankwise.ProcessState().backend)")
    broken.pop("NVIDIA_VISIBLE_DEVICES")
    assert "system not yet initialized" in launches.run(script, env=broken).finish(1)
    assert launches.run(script, env={**broken, "RANKWISE_BACKEND": "gloo"}).finish() == "gloo\n"


def test_with_a_health_check_that_fault_condemns_the_machine(launches, broken):
    pod = launches.pod(0, 1, "--health-check=true", "echo", "on the CPU", env=broken)
    pod.finish(1)
    assert pod.report()["outcome"] == "unhealthy" and "802" in pod.report()["lastOutput"]


@pytest.mark.parametrize(
    ("fault", "code", "verdict"),
    [
        ("none", 0, "2 of 2 GPUs joined the all-reduce"),
        ("driver", 1, "CUDA does not start: cuInit failed with 802: system not yet initialized"),
        ("missing", 1, "only 1 of 2 GPUs are present"),
        ("ecc", 1, "GPU 1 (stand-in): cuCtxSynchronize failed with 214: uncorrectable ECC error"),
        ("product", 1, "GPU 1 (stand-in): 1 of 1048576 values of the product are wrong"),
        ("nccl", 1, "ncclCommInitAll failed: unhandled system error"),
        ("sum", 1, "GPU 0 (stand-in): 1 of 1048576 values of the all-reduce are wrong"),
    ],
)
def test_check_names_what_is_wrong(launches, stand_in, fault, code, verdict):
    variables = {"LD_LIBRARY_PATH": stand_in, "PYTHONPATH": stand_in, "STAND_IN_FAULT": fault}
    (launches.folder / "array.py").write_text("raise SystemExit('a file of the user was imported')")
    output = launches.start(RANKWISE, "check", env=variables | {"RANKWISE_GPUS": 2}).finish(code)
    assert verdict in output.splitlines()[-1]


def test_check_tells_what_it_lacks_from_a_fault(launches):
    output = launches.start(RANKWISE, "check", env={"PYTHON_EXEC": "/no/python"}).finish(127)
    assert "check needs Python" in output
    assert "nothing to check" in launches.start(RANKWISE, "check", "--gpus=0").finish()


@pytest.mark.gpu
def test_check_on_real_gpus(launches):
    count = gpu_count()
    assert f"{count} of {count} GPUs joined" in launches.start(RANKWISE, "check").finish()
    assert f"only {count} of 99" in launches.start(RANKWISE, "check", "--gpus=99").finish(1)
    trains = [
        sys.executable,
        "-c",
        "import torch; print(torch.ones(3, device='cuda').sum().item())",
    ]
    checked = launches.pod(
        0, 1, "--health-check=rankwise", "--health-check=check", "--preload=torch", *trains
    )
    output = checked.finish()
    assert output.index("[health check] GPU 0") < output.index("3.0")
