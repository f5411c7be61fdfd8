"""The verbs that need no cluster: validate, render, submit --dry-run, and completion."""

import json
import os
import pty
import subprocess

import pytest
import yaml
from harness.plugin import PLUGIN, plugin, shell_job

JOB = """\
apiVersion: rankwise.dev/v1alpha1
kind: TrainingJob
metadata: {name: llama}
spec:
  nodes: 2
  template:
    spec:
      containers:
      - name: trainer
        image: my/image
        command: [python, train.py]
        resources: {limits: {nvidia.com/gpu: "8"}}
"""
TRAINER = "spec.template.spec.containers[0]"


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("command", "comand", f"11: {TRAINER}.comand: unknown field; did you mean 'command'?"),
        ("nodes", "replicas", "5: spec.replicas: unknown field; did you mean 'nodes'?"),
        ("nodes: 2", "gpus_per_node: 2", "did you mean 'gpusPerNode'?"),
        ("nodes: 2", "limit: 2", "5: spec.limit: unknown field; it belongs under spec.restart"),
        ("nodes: 2", "image: a", "it belongs under spec.template.spec.containers[]"),
        ("nodes: 2", 'nodes: "2"', '5: spec.nodes: must be a whole number, not "2"; remove the q'),
        ("nodes: 2", "nodes: 0", "5: spec.nodes: must be from 1 to 10000, not 0"),
        ("nodes: 2", "launch: ranks", "did you mean 'Ranks'?"),
        ("train.py", "on", f'11: {TRAINER}.command[1]: must be text, not true; quote it: "on"'),
        ("image: my/image", "env:\n        - {name: RANK}", f"11: {TRAINER}.env[0]: the training"),
        ("llama", "1run", "3: metadata.name: must start with a letter"),
        ("kind", "Kind", "2: Kind: unknown field; did you mean 'kind'?"),
        ("TrainingJob", "TrainigJob", "2: kind: must be TrainingJob"),
        ("train.py]", "train.py", "a ']' or a ',' is missing"),
    ],
)
def test_a_mistake_gives_the_file_line_field_and_a_suggestion(old, new, expected):
    message = plugin("validate", "-f", "-", input=JOB.replace(old, new), code=1).stderr
    assert message.startswith("error: <stdin>:") and expected in message


def test_every_document_and_item_is_checked_where_it_stands(tmp_path):
    other = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "data"}}
    items = [other, shell_job("listed", "true", nodes=-1)]
    listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": items}, indent=1)
    (tmp_path / "deeper").mkdir()
    (tmp_path / "deeper/list.json").write_text(listed)
    (tmp_path / "two.yml").write_text(f"{JOB}---\n{JOB.replace('llama', 'gpt')}")
    (tmp_path / "notes.txt").write_text(": :")
    valid = [f"trainingjob.rankwise.dev/{name} is valid" for name in ("llama", "gpt")]
    assert plugin("validate", "-f", tmp_path).stdout.splitlines() == valid
    result = plugin("validate", "-Rf", tmp_path, code=1)
    line = listed[: listed.index('"nodes"')].count("\n") + 1
    assert f"list.json:{line}: spec.nodes" in result.stderr and result.stdout.splitlines() == valid
    assert "configmap/data skipped" in result.stderr
    assert "found no TrainingJob" in plugin("validate", "-f-", input=other, code=1).stderr


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("python, train.py", "bash, run.sh", "spec.launch: must be set"),
        ('"8"', '"8", memory: 16GB', "16GB is not a quantity"),
        ("resources", "volumeMounts: [{name: a, mountPath: /a}]\n        resources", "no volume"),
        ("nodes: 2", "nodes: 2\n  nodes: 3", "6: 'nodes' is given twice"),
    ],
)
def test_what_the_server_accepts_but_should_not_is_a_warning(old, new, expected):
    text = JOB.replace(old, new)
    assert expected in plugin("validate", "-f", "-", input=text).stderr
    plugin("validate", "--strict", "-f", "-", input=text, code=1)


def test_input_that_cannot_be_read_is_named(tmp_path):
    assert "No such file" in plugin("validate", "-f", tmp_path / "absent", code=2).stderr
    assert "holds no .yaml" in plugin("validate", "-f", tmp_path, code=2).stderr
    assert "limit of 8192 KiB" in plugin("validate", "-f", "/dev/zero", code=2).stderr
    assert "did you mean 'status'" in plugin("stauts", code=2).stderr
    assert "current-context: is not set" in plugin("status", "a", code=2).stderr
    assert "such as 90s" in plugin("wait", "a", "--timeout", "5", code=2).stderr


def test_render_prints_the_same_objects_in_both_formats():
    flags = ["render", "-f", "-", "-n", "ml", "--agent-image", "agent:1"]
    objects = json.loads(plugin(*flags, "-o=json", input=JOB).stdout)["items"]
    assert list(yaml.safe_load_all(plugin(*flags, input=JOB).stdout)) == objects
    assert [item["kind"] for item in objects] == ["Service", "Pod", "Pod"]
    pod = objects[2]
    assert {"name": "WORLD_SIZE", "value": "16"} in pod["spec"]["containers"][0]["env"]
    assert (pod["metadata"]["namespace"], pod["spec"]["initContainers"][0]["image"]) == (
        "ml",
        "agent:1",
    )
    assert not plugin(*flags, input=JOB.replace("python, train.py", "run"), code=1).stdout
    elsewhere = JOB.replace("llama", "llama, namespace: other")
    assert "does not match -n ml" in plugin(*flags, input=elsewhere, code=2).stderr
    assert "IfNotPresent" in plugin(*flags, "--agent-pull-policy=never", input=JOB, code=2).stderr


def test_a_full_disk_is_an_error():
    with open("/dev/full", "w") as full:
        result = subprocess.run(
            [PLUGIN, "render", "-f-"], input=JOB.encode(), stdout=full, stderr=subprocess.PIPE
        )
    assert result.returncode == 2 and b"No space left" in result.stderr


def dry_run(*args, **options):
    return plugin("submit", "a", "--image", "i", "--dry-run", *args, **options)


def test_a_dry_run_prints_a_valid_manifest():
    flags = "--nodes 4 --gpus 8 --env A=b=c --memory 1Gi --queue q -- python t.py -n 010 -- -o=x"
    text = dry_run(*flags.split()).stdout
    plugin("validate", "--strict", "-f-", input=text)
    spec = yaml.safe_load(text)["spec"]
    container = spec["template"]["spec"]["containers"][0]
    assert (spec["nodes"], spec["gpusPerNode"]) == (4, 8)
    assert container["command"] == ["python", "t.py", "-n", "010", "--", "-o=x"]
    assert container["env"] == [{"name": "A", "value": "b=c"}]
    assert "--launch" in dry_run("--gpus", "8", "--", "bash", "run.sh", code=1).stderr


def test_scripts_travel_in_a_config_map(tmp_path):
    (tmp_path / "train.py").write_text("if x:\n    print('é')\n")
    (tmp_path / "table.bin").write_bytes(b"\xff\x00")

    def shipped(*command, code=0):
        scripts = ["--script", tmp_path / "train.py", "--script", "table.bin"]
        return dry_run(*scripts, "--", *command, cwd=tmp_path, code=code)

    for given, expected in [
        ("--lr 3", "python @train.py --lr 3"),
        ("torchrun train.py --table=./table.bin", "torchrun @train.py --table=@table.bin"),
    ]:
        job, files = yaml.safe_load_all(shipped(*given.split()).stdout)
        command = job["spec"]["template"]["spec"]["containers"][0]["command"]
        assert command == expected.replace("@", "/rankwise-scripts/").split()
    assert files["data"] == {"train.py": "if x:\n    print('é')\n"}
    assert files["binaryData"] == {"table.bin": "/wA="}
    assert "does not use the script" in shipped("sh", "-c", "python train.py", code=2).stderr
    (tmp_path / "table.bin").write_bytes(bytes(2**20))
    assert "1 MiB" in shipped(code=2).stderr


@pytest.mark.parametrize(("no_color", "is_coloured"), [("", True), ("1", False)])
def test_colour_needs_a_terminal(no_color, is_coloured):
    ours, theirs = pty.openpty()
    subprocess.run([PLUGIN, "nothing"], stderr=theirs, env={"TERM": "xterm", "NO_COLOR": no_color})
    assert (b"\x1b[31m" in os.read(ours, 1000)) == is_coloured
    os.close(ours)
    os.close(theirs)
    assert "\x1b" not in plugin("\x1b[2J\x1b]0;title", code=2).stderr


def test_kubectl_completes_verbs_flags_and_values(tmp_path):
    (tmp_path / "config").write_text("contexts: [{name: work}, {name: play}]")

    def complete(*words):
        env = {**os.environ, "KUBECONFIG": str(tmp_path / "config")}
        command = ["kubectl", "__complete", "rankwise", *words]
        lines = subprocess.run(command, env=env, capture_output=True, text=True).stdout.splitlines()
        return [line.split("\t")[0] for line in lines]

    assert complete("su") == ["submit", "suspend", ":4"]
    assert complete("logs", "a", "--r") == ["--rank", ":4"]
    assert complete("render", "-o", "") == ["json", "yaml", "name", ":4"]
    assert complete("status", "--context", "w") == ["work", ":4"]
    assert complete("validate", "-f", "") == [":0"]
    assert complete("status", "") == [":4"]
