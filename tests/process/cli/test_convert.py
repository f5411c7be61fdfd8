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
    assert pod["containers"][1]["args"] == [
        "torchrun --nnodes=$NNODES --node_rank ${NODE_RANK} --nproc_per_node=$(NPROC_PER_NODE)"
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
        (workers(["python", "t.py"], 8), {"processesPerNode": 1}, "stays one process"),
        (workers(["bash", "run.sh"], 8), {"launch": "Node"}, "read NODE_RANK"),
        (workers(None, "8"), {"launch": "Direct"}, "read NODE_RANK"),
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
            {"restart": {"limit": 9}},
            "the size is fixed",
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
