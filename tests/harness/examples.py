"""The examples' own manifests, made ready for a local cluster."""

import os
import re
import subprocess
import sys
from pathlib import Path

import yaml
from harness.host_pods import host_pod_spec
from harness.paths import REPO

EXAMPLES = REPO / "examples"
RESULT = r"test accuracy ([\d.]+)%.*weights (\w+)"


def manifest(example):
    return yaml.safe_load((EXAMPLES / example / "job.yaml").read_text())


def pretrained_model():
    """The folder of distilgpt2, which is downloaded once."""
    fetch = """
from huggingface_hub import snapshot_download
files = ["*config.json", "model.safetensors", "tokenizer.json", "vocab.json", "merges.txt"]
print(snapshot_download("distilbert/distilgpt2", allow_patterns=files, ignore_patterns=["*/*"]))
"""
    online = os.environ | {"HF_HUB_OFFLINE": "0"}
    return Path(
        subprocess.check_output([sys.executable, "-c", fetch], env=online, text=True).strip()
    )


def cpp_job(cluster, checkpoints):
    cluster.script("deploy", "fashion-mnist")
    job = manifest("fashion-mnist")
    job["spec"]["template"]["spec"]["volumes"][0]["hostPath"]["path"] = str(checkpoints)
    return job


def pytorch_job(cluster, checkpoints):
    checkpoints.mkdir()
    job = manifest("pytorch-resume")
    command = ["python", EXAMPLES / "pytorch-resume/train.py", "--checkpoints", checkpoints]
    job["spec"]["template"]["spec"] = host_pod_spec(command, checkpoints)
    return job


def finish(namespace, name):
    """The job's status, test accuracy and digest of the weights."""
    status = namespace.await_end(name)
    logs = namespace.logs(name)
    assert status["phase"] == "Succeeded", f"{status}\n{logs}"
    accuracy, weights = re.findall(RESULT, logs)[-1]
    return status, float(accuracy), weights
