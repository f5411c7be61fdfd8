import json
import subprocess

import pytest
import yaml
from harness.plugin import plugin

PYTORCH_JOB = """\
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: bert
  labels: {kueue.x-k8s.io/queue-name: team}
  annotations: {kubectl.kubernetes.io/last-applied-configuration: "{}"}
spec:
  runPolicy:
    backoffLimit: 5
    cleanPodPolicy: All
    ttlSecondsAfterFinished: 60
    schedulingPolicy: {queue: gpu, priorityClass: high}
  pytorchReplicaSpecs:
    Master:
      template:
        spec:
          nodeSelector: {pool: steady}
          containers: &containers
          - {name: proxy, image: proxy}
          - name: pytorch
            image: bert
            command: [sh, -c]
            args:
            - torchrun --nnodes=$WORLD_SIZE --node_rank ${RANK} --nproc_per_node=2 t.py $LOCAL_RANK
            env:
            - {name: STORE, value: "tcp://bert-master-0.ml.svc:1"}
    Worker:
      replicas: 3
      template:
        spec:
          containers: *containers
"""

INDEXED_JOB = """\
apiVersion: v1
kind: Service
metadata: {name: peers}
spec: {clusterIP: None, selector: {job-name: gpt}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
---
apiVersion: batch/v1
kind: Job
metadata: {name: gpt}
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  backoffLimitPerIndex: 1
  podFailurePolicy:
    rules:
    - {action: FailJob, onExitCodes: {operator: In, values: [42]}}
    - {action: Ignore, onPodConditions: [{type: DisruptionTarget}]}
    - {action: Ignore, onExitCodes: {operator: In, values: [7]}}
  template:
    spec:
      restartPolicy: Never
      subdomain: peers
      containers:
      - name: trainer
        image: gpt
        command: [rankwise, run, --nnodes, "2", --node-rank, $(RANK), --nproc-per-node, "2",
                  --master-addr, gpt-0.peers, --master-port, "1234", printenv, WORLD_SIZE]
        env:
        - name: RANK
          valueFrom:
            fieldRef: {fieldPath: "metadata.labels['batch.kubernetes.io/job-completion-index']"}
"""


def convert(text, code=0):
    result = plugin("convert", "-f", "-", input=text, code=code)
    lines = [line.split(": ") for line in result.stderr.splitlines()]
    warned = {(int(parts[1].split(":")[1]), parts[2]) for parts in lines if parts[0] == "warning"}
    return list(yaml.safe_load_all(result.stdout)), warned, result


def test_a_pytorch_job():
    (job,), warned, _ = convert(PYTORCH_JOB)
    pod = job["spec"].pop("template")["spec"]
    assert job["metadata"] == {"name": "bert", "labels": {"kueue.x-k8s.io/queue-name": "team"}}
    assert job["spec"] == {
        "nodes": 4,
        "processesPerNode": 2,
        "containerName": "pytorch",
        "restart": {"limit": 5},
        "scheduling": {"gang": "Volcano", "queue": "gpu"},
        "ttlSecondsAfterFinished": 60,
    }
    assert pod["priorityClassName"] == "high"
    assert pod["containers"][1]["env"] == [{"name": "STORE", "value": "tcp://$(MASTER_ADDR):1"}]
    assert pod["containers"][1]["command"] == [
        "env",
        "RANK=$(NODE_RANK)",
        "WORLD_SIZE=$(NNODES)",
        "sh",
        "-c",
    ]
    assert pod["containers"][1]["args"] == [
        "torchrun --nnodes=$WORLD_SIZE --node_rank ${RANK} --nproc_per_node=$(NPROC_PER_NODE)"
        " t.py $LOCAL_RANK"
    ]
    assert warned == {
        (10, "spec.runPolicy.cleanPodPolicy"),
        (17, "spec.pytorchReplicaSpecs.Master.template.spec.nodeSelector"),
    }


def test_an_indexed_job_converts_and_then_runs():
    (settings, job), warned, result = convert(INDEXED_JOB)
    assert settings["kind"] == "ConfigMap"
    assert job["spec"]["restart"] == {"limit": 6, "fatalExitCodes": [42]}
    assert sorted(line for line, _ in warned) == [1, 17, 22, 26, 33]
    ranks = plugin("run", "-f", "-", "--nodes", 3, input=result.stdout).stdout
    assert [line[-1] for line in ranks.splitlines()] == ["6"] * 6


def workers(command, gpus=0, role=None, **spec):
    container = {"name": "pytorch", "image": "i", "resources": {"limits": {"nvidia.com/gpu": gpus}}}
    template = {"spec": {"containers": [{**container, "command": command}]}}
    roles = {"Worker": {"replicas": 2, "template": template, **(role or {})}}
    head = {"apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob", "metadata": {"name": "a"}}
    return {**head, "spec": {"pytorchReplicaSpecs": roles, **spec}}


@pytest.mark.parametrize(
    ("source", "expected", "warning"),
    [
        (workers(["python", "t.py"], 1), {}, "restarted without limit"),
        (workers(["python", "t.py"], 8), {"launch": "Node"}, "must start the pod's ranks"),
        (workers(["bash", "run.sh"], 8), {"launch": "Node"}, "must start the pod's ranks"),
        (workers(["torchrun", "t.py"], nprocPerNode="4"), {"processesPerNode": 4}, ""),
        (workers(["torchrun", "t.py"], nprocPerNode="cpu"), {}, "set processesPerNode"),
        (workers(["torchrun", "t.py"], nprocPerNode="4x"), {}, "set processesPerNode"),
        (workers(["t.py"], role={"restartPolicy": "Never"}), {"restart": {"limit": 0}}, ""),
        (
            workers(["t.py"], role={"restartPolicy": "ExitCode"}),
            {"restart": {"fatalExitCodes": list(range(1, 128))}},
            "",
        ),
        (
            workers(
                ["torchrun"], elasticPolicy={"minReplicas": 1, "maxReplicas": 4, "maxRestarts": 9}
            ),
            {"restart": {"limit": 9}, "elastic": {"minNodes": 1}},
            "set nodes to 4 to let it grow further",
        ),
        (
            workers(["torchrun"], elasticPolicy={"minReplicas": 2, "maxReplicas": 2}),
            {},
            "restart.limit is 3",
        ),
    ],
)
def test_each_pod_still_runs_what_it_ran(source, expected, warning):
    (job,), _, result = convert(source)
    del job["spec"]["template"]
    assert job["spec"] == {"nodes": 2, **expected}
    assert warning in result.stderr


def test_fixed_ranks_and_addresses_become_variables_but_etcd_stays():
    def converted(flags):
        (job,), _, _ = convert(workers(["torchrun", *flags.split()]))
        return " ".join(job["spec"]["template"]["spec"]["containers"][0]["command"][1:])

    assert converted("--node_rank=1 --nnodes 2") == "--node_rank=$(NODE_RANK) --nnodes $(NNODES)"
    assert converted("--rdzv_endpoint=a:1") == "--rdzv_endpoint=$(MASTER_ADDR):$(MASTER_PORT)"
    etcd = "--rdzv_endpoint=store:2379 --rdzv_backend=etcd-v2"
    assert converted(etcd) == etcd


@pytest.mark.parametrize(("container", "fatal"), [("trainer", [42]), ("sidecar", None)])
def test_only_the_trainers_exit_codes_become_fatal(container, fatal):
    text = INDEXED_JOB.replace("values: [42]", f"values: [42], containerName: {container}")
    (_, job), _, result = convert(text)
    assert job["spec"]["restart"].get("fatalExitCodes") == fatal
    assert ("rules[0]" in result.stderr) == (fatal is None)


def test_a_generated_name_makes_no_word_a_host():
    text = INDEXED_JOB.replace("{name: gpt}", "{generateName: gpt-}")
    (_, job), _, _ = convert(text.replace("printenv,", 'printenv, "-0",'))
    assert job["spec"]["template"]["spec"]["containers"][0]["command"][-2] == "-0"


def test_what_has_no_equivalent_is_refused():
    for old, new, expected in [
        ("parallelism: 2", "parallelism: 1", "<stdin>:16: spec.parallelism"),
        ("completionMode: Indexed", "", "found no PyTorchJob"),
        ('"1234"', "1234", "quote the numbers"),
    ]:
        assert expected in convert(INDEXED_JOB.replace(old, new), code=2)[2].stderr
    jobs, _, result = convert(PYTORCH_JOB.replace("name: bert", "name: bert.v2"), code=1)
    assert len(jobs) == 1 and "in the TrainingJob, metadata.name" in result.stderr


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        (workers(None, "8"), "entry point would no longer get RANK"),
        (workers(["torchrun", "--nnodes=3", "t.py"]), "make them agree"),
        (workers(["sh", "-c", "[ $(hostname) = a-master-0 ] && ./a; torchrun t.py"]), "host name"),
        (workers(["sh", "-c", "torchrun --master_addr ${JOB}-master-0 t.py"]), "builds a host"),
        (workers(["python", "t.py", "--peer=a-worker-1:80"]), "another pod's host"),
        (workers(["deepspeed", "t.py"]), "would train by itself"),
    ],
)
def test_what_would_mean_something_else_fails(source, complaint):
    assert complaint in convert(source, code=1)[2].stderr


def test_a_master_may_differ_only_in_its_node_rank():
    def job(*master):
        source = workers(["torchrun", "--node_rank=1", "t.py"], role={"replicas": 1})
        roles = source["spec"]["pytorchReplicaSpecs"]
        roles["Master"] = workers(["torchrun", *master], role={"replicas": 1})["spec"][
            "pytorchReplicaSpecs"
        ]["Worker"]
        return source

    convert(job("--node_rank=0", "t.py"))
    assert "command: differs" in convert(job("--node_rank=0", "t.py", "--save"), code=1)[2].stderr


def test_only_host_names_become_the_masters_address():
    words = [
        "gpt-0.5b",
        "s3://gpt-0/x",
        "gpt-0/out",
        "gpt-0.peersx",
        "gpt-0.peers.ml:1",
        "tcp://gpt-0",
    ]
    (_, job), _, _ = convert(INDEXED_JOB.replace("printenv, WORLD_SIZE", json.dumps(words)[1:-1]))
    command = job["spec"]["template"]["spec"]["containers"][0]["command"]
    assert command[-6:] == [*words[:4], "$(MASTER_ADDR):1", "tcp://$(MASTER_ADDR)"]


def test_every_container_keeps_its_index():
    text = INDEXED_JOB.replace(
        "      containers:", "      initContainers: [{name: fetch, image: x}]\n      containers:"
    )
    (_, job), _, _ = convert(text)
    [variable] = job["spec"]["template"]["spec"]["initContainers"][0]["env"]
    assert variable["name"] == "JOB_COMPLETION_INDEX"
    assert "rankwise.dev/node-rank" in variable["valueFrom"]["fieldRef"]["fieldPath"]


@pytest.mark.parametrize(
    "script",
    [
        "RANK=16; torchrun --nproc_per_node=2 lora.py --lora_rank $RANK",
        'export WORLD_SIZE=$((WORLD_SIZE * 2)); torchrun --nnodes "2" t.py $WORLD_SIZE $((RANK))',
        "torchrun --standalone --nproc_per_node=1 a.py && torchrun --nproc_per_node 2 b.py '$RANK'",
        "torchrun --node_rank $RANK t.py --master-port 1 --nnodes 7; sh -c 'torchrun t.py $RANK'",
    ],
)
def test_a_recorded_torchrun_gets_what_it_got_under_kubeflow(tmp_path, script):
    (tmp_path / "torchrun").write_text('#!/bin/sh\necho "GOT $*"\n')
    (tmp_path / "torchrun").chmod(0o755)
    env = {"PATH": f"{tmp_path}:/usr/bin:/bin"}
    old = [
        subprocess.check_output(
            ["sh", "-c", script], env={**env, "RANK": rank, "WORLD_SIZE": "2"}, text=True
        )
        for rank in "01"
    ]
    new = plugin("run", "-f", "-", input=convert(workers(["sh", "-c", script]))[2].stdout, env=env)
    assert sorted(new.stdout.splitlines()) == sorted("".join(old).splitlines())


TRAIN_JOB = """\
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata: {name: tune}
spec:
  runtimeRef: {name: team, kind: TrainingRuntime}
  trainer:
    command: [torchrun, t.py]
    env: [{name: B, value: job}]
    resourcesPerNode: {requests: {cpu: 2500m}}
  runtimePatches:
  - manager: me
    trainingRuntimeSpec:
      template:
        spec:
          replicatedJobs:
          - {name: node, template: {spec: {template: {spec: {serviceAccountName: me}}}}}
"""
RUNTIME = """\
---
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainingRuntime
metadata: {name: team}
spec:
  mlPolicy: {numNodes: 3, torch: {}}
  template:
    spec:
      failurePolicy: {maxRestarts: 5}
      replicatedJobs:
      - name: node
        template:
          spec:
            template:
              spec:
                containers:
                - {name: node, image: base, env: [{name: A, value: a}, {name: B, value: b}]}
"""


def test_a_train_job_is_laid_over_its_runtime():
    (job, _), _, _ = convert(TRAIN_JOB + RUNTIME)
    pod = job["spec"].pop("template")["spec"]
    assert job["spec"] == {"nodes": 3, "processesPerNode": 3, "restart": {"limit": 5}}
    [trainer] = pod["containers"]
    assert (pod["serviceAccountName"], trainer["image"]) == ("me", "base")
    assert [variable["value"] for variable in trainer["env"]] == ["a", "job", "$(NODE_RANK)"]
    assert "give it too" in convert(TRAIN_JOB, code=2)[2].stderr
    assert (
        "no torch policy"
        in convert(TRAIN_JOB + RUNTIME.replace("torch: {}", "mpi: {}"), code=2)[2].stderr
    )
