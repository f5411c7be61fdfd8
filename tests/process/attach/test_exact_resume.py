"""An attached trainer that resumes from every one of its steps ends as an undisturbed one does."""

import json
from importlib.metadata import version
from pathlib import Path

import pytest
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
PACKAGES = {"hugging_face": ["transformers", "peft", "trl"], "lightning": ["lightning"]}


@pytest.fixture(scope="module")
def launched(tmp_path_factory):
    folders = {}

    def launch(framework, ranks):
        for package in PACKAGES[framework]:
            pytest.importorskip(package)
            print(package, version(package))
        if (framework, ranks) not in folders:
            folder = folders[framework, ranks] = tmp_path_factory.mktemp(framework)
            flags = [f"--nproc-per-node={ranks}", "--max-restarts=200"]
            flags.append(f"--preload=torch,rankwise,{','.join(PACKAGES[framework])}")
            with Launches(folder) as launches:
                script = SCENARIOS / f"with_{framework}.py"
                launches.run(
                    *flags, "--fatal-exit-codes=1", script, *LAUNCHES[framework, ranks]
                ).process.wait(400)
        return folders[framework, ranks]

    return launch


@pytest.mark.timeout(420)
@pytest.mark.parametrize(
    ("framework", "ranks", "name"),
    [(*key, name) for key, names in LAUNCHES.items() for name in names],
)
def test_the_training_is_the_same(launched, framework, ranks, name):
    folder = launched(framework, ranks)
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
