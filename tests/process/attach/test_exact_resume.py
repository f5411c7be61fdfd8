"""An attached trainer that resumes from every one of its steps ends as an undisturbed one does."""

import json
from importlib.metadata import version
from pathlib import Path

import pytest
from harness.gpu import own_nccl_host
from harness.launches import Launches

SCENARIOS = Path(__file__).with_name("scenarios")
IN_BOTH = ["unchanged", "evaluation_and_saves", "torch_workers", "our_loader", "stream"]
LAUNCHES = {
    ("hugging_face", 2): [
        *IN_BOTH,
        "early_stopping",
        "our_loader_with_a_sampler",
        "fsdp",
        "lora_in_trl",
    ],
    ("lightning", 1): [
        *IN_BOTH,
        "early_stopping",
        "averaged_weights",
        "our_stream",
        "manual_optimization",
    ],
    ("lightning", 2): ["evaluation_and_saves", "our_loader", "fsdp", "flat_fsdp"],
}
# Each rank is a node, so that they can share a GPU.
ON_A_GPU = {
    ("hugging_face", 1): ["unchanged", "evaluation_and_saves", "scaled_gradients"],
    ("hugging_face", 2): ["our_loader", "accelerates_fsdp"],
    ("lightning", 1): ["unchanged", "averaged_weights", "scaled_gradients"],
    ("lightning", 2): ["our_loader", "fsdp"],
}
PACKAGES = {"hugging_face": ["transformers", "peft", "trl"], "lightning": ["lightning"]}


def launch(launches, framework, ranks, on_a_gpu):
    packages = PACKAGES[framework][: 1 if on_a_gpu else None]
    for package in packages:
        pytest.importorskip(package)
        print(package, version(package))
    command = ["--max-restarts=200", "--fatal-exit-codes=1"]
    command += [f"--preload=torch,rankwise,{','.join(packages)}"]
    command += [SCENARIOS / f"with_{framework}.py"]
    if on_a_gpu:
        command += ON_A_GPU[framework, ranks]
        return [launches.node(n, ranks, *command, env=own_nccl_host(n)) for n in range(ranks)]
    command += LAUNCHES[framework, ranks]
    return [launches.run(f"--nproc-per-node={ranks}", *command, env={"RANKWISE_BACKEND": "gloo"})]


@pytest.fixture(scope="module")
def launched(tmp_path_factory):
    folders = {}

    def folder_of(framework, ranks, on_a_gpu):
        key = framework, ranks, on_a_gpu
        if key not in folders:
            with Launches(tmp_path_factory.mktemp(framework)) as launches:
                nodes = launch(launches, *key)
                folders[key] = launches.folder  # so that one that hangs is not started again
                for node in nodes:
                    node.process.wait(400)
        return folders[key]

    return folder_of


def cases(table, **options):
    return [
        pytest.param(*key, table is ON_A_GPU, name, **options)
        for key, names in table.items()
        for name in names
    ]


@pytest.mark.timeout(420)
@pytest.mark.parametrize(
    ("framework", "ranks", "on_a_gpu", "name"),
    cases(LAUNCHES) + cases(ON_A_GPU, marks=pytest.mark.gpu),
)
def test_the_training_is_the_same(launched, framework, ranks, on_a_gpu, name):
    folder = launched(framework, ranks, on_a_gpu)
    log = (folder / "node-0.log").read_text()
    other = "plain" if name == "unchanged" else "killed"
    assert (folder / name / other / "result.json").exists(), log[-3000:]
    whole, disturbed = (
        json.loads((folder / name / mode / "result.json").read_text()) for mode in ("whole", other)
    )
    assert not (errors := [r["error"] for r in whole + disturbed if "error" in r]), errors[0]
    assert disturbed == whole
    assert "start cold" not in log and "replicas differ" not in log
    if other == "killed":
        kills = (folder / name / other / "kills").read_text().split()
        assert len(set(kills)) == len(kills) >= whole[0]["steps"] - 1 > 1
