"""What the API server accepts and refuses, with no operator running."""

import json
import subprocess
import sys

import pytest
from harness.api import ApiError
from harness.host_pods import training_job
from harness.paths import REPO


def merged(target, patch):
    if not isinstance(patch, dict):
        return patch
    result = {**(target if isinstance(target, dict) else {})}
    result |= {key: merged(result.get(key), value) for key, value in patch.items()}
    return {key: value for key, value in result.items() if value is not None}


def manifest(name="llama", spec=None, container=None):
    trainer = {"name": "trainer", "image": "my/image", "command": ["python", "train.py"]}
    job = training_job(name, {"containers": [merged(trainer, container or {})]})
    return merged(job, {"spec": spec or {}})


def refusal(space, job):
    try:
        space.create("trainingjobs", job, "?dryRun=All&fieldValidation=Strict")
    except ApiError as error:
        return str(error)
    return None


def test_the_generated_files_are_current():
    command = [sys.executable, REPO / "scripts/generate_crd.py", "--check"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_crd_can_be_applied_client_side(plane):
    plane.kubectl("apply", "--dry-run=server", "-f", REPO / "crds")


def test_the_rules_give_the_verdicts_that_the_library_gives(rig):
    for case in json.loads((REPO / "tests/unit/operator/job/data/validation.json").read_text()):
        job = manifest(case.get("name", "llama"), case.get("spec"), case.get("container"))
        message = refusal(rig.space, job)
        assert (message is not None) == ("field" in case), (case, message)
        assert not message or (case["field"] in message and case.get("names", "") in message)


def test_the_schema_names_the_field_at_fault(rig):
    containers = [{"name": f"c{i}"} for i in range(17)]
    for job, field in [
        (manifest(container={"comand": ["x"]}), "containers[0].comand"),
        (manifest(container={"env": [{"name": "MASTER_PORT", "value": "x"}]}), "MASTER_PORT"),
        (manifest(container={"env": [{"name": "A"}] * 1025}), "containers[0].env"),
        (manifest(spec={"template": {"spec": {"containers": containers}}}), "spec.containers"),
        (manifest(spec={"template": None}), "spec.template"),
        (manifest(spec={"nodes": 0}), "spec.nodes"),
        (manifest(spec={"nodes": 10001}), "spec.nodes"),
        (manifest(spec={"processesPerNode": 1025}), "spec.processesPerNode"),
        (manifest(spec={"launch": "ranks"}), "spec.launch"),
        (manifest(spec={"seed": 2**32}), "spec.seed"),
        (manifest(spec={"restart": {"fatalExitCodes": [0]}}), "spec.restart.fatalExitCodes[0]"),
        (manifest(spec={"restart": {"preload": ["a,b"]}}), "spec.restart.preload[0]"),
    ]:
        assert field in (refusal(rig.space, job) or "accepted"), field


def test_most_fields_change_only_while_suspended(rig):
    job = rig.space.submit(manifest(spec={"nodes": 2, "parallelism": {"tensor": 2}}))
    assert job.get()["spec"]["restart"] == {
        "limit": 3,
        "mode": "InPlace",
        "silenceSeconds": 5,
        "replaceTimeoutSeconds": 600,
    }
    job.edit(spares=1, restart={"silenceSeconds": 9, "replaceTimeoutSeconds": 9})
    job.edit(spares=0, restart={"hangTimeoutSeconds": 3})
    job.edit(nodes=4, restart={"limit": 9}, activeDeadlineSeconds=9, ttlSecondsAfterFinished=9)
    with pytest.raises(ApiError, match="must divide"):
        rig.space.patch("trainingjobs", "llama/scale", {"spec": {"replicas": 3}})

    def limited(cpu):
        return manifest(container={"resources": {"limits": {"cpu": cpu}}})["spec"]["template"]

    changes = [
        ("template", {"template": {"metadata": {"labels": {"a": "b"}}}}),
        ("template", {"template": limited(1)}),
        ("template", {"template": limited(0.5)}),
        ("gpusPerNode", {"gpusPerNode": 2}),
        ("gpusPerNode", {"gpusPerNode": None}),
        ("gpuResource", {"gpuResource": "amd.com/gpu"}),
        ("processesPerNode", {"processesPerNode": 2}),
        ("containerName", {"containerName": "trainer"}),
        ("launch", {"launch": "Ranks"}),
        ("backend", {"backend": "Gloo"}),
        ("seed", {"seed": 1}),
        ("parallelism", {"parallelism": {"pipeline": 2}}),
        ("restart.mode", {"restart": {"mode": "Recreate"}}),
        ("restart.fatalExitCodes", {"restart": {"fatalExitCodes": [3]}}),
        ("restart.preload", {"restart": {"preload": ["torch"]}}),
        ("setup", {"setup": {"command": ["true"]}}),
        ("scheduling", {"scheduling": {"gang": "Volcano"}}),
    ]
    for field, change in changes:
        with pytest.raises(ApiError, match=rf"spec\.{field}: .*only while the job is suspended"):
            job.edit(**change)
        job.edit(suspend=True)
        job.edit(suspend=False, **change)


def test_an_elastic_job_cannot_be_scaled_below_its_minimum(rig):
    job = rig.space.submit(manifest(spec={"nodes": 4, "elastic": {"minNodes": 2}}))
    assert (
        "must not be above nodes"
        in rig.space.kubectl("scale", "tj/llama", "--replicas=1", check=False).stderr
    )
    job.edit(elastic={"minNodes": 1, "sizes": [1, 4]}, nodes=1)
    with pytest.raises(ApiError, match="only while the job is suspended"):
        job.edit(elastic=None)
