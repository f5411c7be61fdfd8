"""One corpus goes to kubectl with a real server and to `validate`. Both must give the same verdict
on each manifest, and read the same values from it."""

import json
import re

import pytest
import yaml
from harness.paths import REPO
from harness.plugin import plugin

JOB = """\
apiVersion: rankwise.dev/v1alpha1
kind: TrainingJob
metadata:
  name: NAME
  #metadata
spec:
  #spec
  template:
    spec:
      #pod
      containers:
      - name: trainer
        image: busybox
        command: [python, train.py]
        #container
"""

SCALARS = r"""
8 | "8" | '8' | 8.0 | 8.5 | 1e3 | 1E+2 | 010 | 08 | 0o10 | 0x1F | 0b11 | -0b11 | 1_000 | +8 | -0
.5 | 5. | 1:30 | 2026-01-31 | 1.2.3 | 0x | 1e | 1e999 | _1 | 16Gi | 500m | 9223372036854775807
.inf | -.Inf | .nan | yes | No | ON | y | n | oFF | True | "yes" | ~ | null | Null | nULL | "null"
"" | !!str 8 | !!str yes | !!str null | !!int "8" | !!float 8 | !!int x | !!binary aGk=
!custom 8 | "\u00e9\x41\t\N\_\e\0" | "\U0001F600" | "\ud83d" | "\q" | 'it''s' | é | a#b | a #b
a:b | a: b | - a | -a | @a | `a | %a | *a | &a b | ?a | :a | = | << | "a" b | "open | 'open | [a
a] | {a | a} | a, b | [a,, b] | [a,] | {a} | {a: } | {a:1} | {"a":1} | [a:b] | [a: b]
[http://x?y=1] | [$(A), -x] | [${A}] | {on: 1, 010: 2} | {~: 1}
"""

BLOCKS = [
    "|\n  a\n   b\n\n",
    "|-\n  a\n  # b\n",
    "|+\n  a\n\n",
    "|2\n    a\n",
    "|\n  a\n  \tb\n",
    ">\n  a\n  b\n\n  c\n   d\n  e\n",
    ">-\n\n  a\n",
    "|\n",
    "a\n  b\n\n  c",
    '"a\n  b\\\n  c"',
    "'a\n\n  b'",
    "[a, # note\n  b]",
    "a\t",
    "\ta",
]

FRAGMENTS = {
    "metadata": [
        "labels: {a: b, example.com/c: ''}",
        "labels: {a: 1}",
        "labels: {a: null}",
        "labels: {a: b c}",
        "labels: {-a: b}",
        "labels: {A.com/a: b}",
        "labels: {a/b/c: d}",
        f"labels: {{a: {'x' * 64}}}",
        "labels: {on: a}",
        "annotations: {A.com/a: b c}",
        "annotations: {a: true}",
        "annotations: {a b: c}",
        "annotations: null",
        "creationTimestamp: null",
        "finalizers: [example.com/a]",
        "finalizers: [a b]",
        "lables: {}",
    ],
    "spec": [
        "nodes: 2\nnodes: 3",
        "nodes: null",
        "node: null",
        "restart:",
        "restart: {limit: null}",
        "restart: {fatalExitCodes: [1, null]}",
        "<<: {nodes: 2, seed: 1}\nnodes: 3",
        "nodes: 3\n<<: {nodes: 2}",
        "<<: [{nodes: 2}, {nodes: 4, seed: 1}]",
        "<<: 3",
        "'<<': {nodes: 2}",
        "nodes: &n 2\nseed: *n\nparallelism: &p {tensor: *n}",
        "nodes:2",
        "restart:\n  mode: InPlace\n  limit:2",
        "scheduling:\n  gang: Volcano\n  queue",
        "? nodes",
        "nodes: 2\n seed: 1",
        "nodes: 2\n\tseed: 1",
        "containerName: trainer",
        "containerName: other",
        "launch: Direct\nrestart: {hangTimeoutSeconds: 5}",
        "launch: Node\nrestart: {preload: [torch]}",
        "launch: Node\nrestart: {preload: []}",
        "restart: {preload: [torch.nn, a-b]}",
        "gpuResource: amd.com/gpu",
        "nodes: 3\nparallelism: {tensor: 2}",
        "nodes: 3\ngpusPerNode: 2\nparallelism: {tensor: 2, pipeline: 3}",
        "gpusPerNode: 4\nprocessesPerNode: 1\nparallelism: {tensor: 2}",
        "parallelism: {order: [tensor, data, pipeline, sharding, context]}",
        "parallelism: {order: [data, data, pipeline, sharding, context]}",
        "parallelism: {order: [data]}",
        "scheduling: {queue: a}",
        "scheduling: {queue: a, gang: Volcano}",
        "scheduling: {queue: a, gang: Coscheduling}",
    ],
    "pod": [
        "restartPolicy: Never",
        "restartPolicy: OnFailure",
        "hostname: a",
        "hostname: null",
        "subdomain: ''",
        "priority: 2147483648",
        "nodeSelector: {a: 1}",
        "volumes: [{name: a, configMap: {name: a, defaultMode: 0755}}]",
        "volumes: [{emptyDir: {}}]",
        "ephemeralContainers: []",
    ],
    "container": [
        "comand: [a]",
        "args: [--epochs, 3]",
        "args: a",
        "env: [{name: A, value: 1}]",
        "env: [{name: A, value: }]",
        "env: [{name: RANK, value: '1'}]",
        "env: [{name: PET_NNODES, value: '1'}]",
        "env: [{name: MASTER_PORT, value: '1234'}]",
        "env: [{name: MASTER_PORT, value: '65535'}]",
        "env: [{name: MASTER_PORT, value: 'x'}]",
        "env: [{name: MASTER_PORT, value: '01234'}]",
        "env: [{name: MASTER_PORT, value: '+1234'}]",
        "env: [{name: MASTER_PORT, valueFrom: {fieldRef: {fieldPath: a}}}]",
        "env: {A: b}",
        "imagePullPolicy: always",
        "readinessProbe: {tcpSocket: {port: http}}",
        "readinessProbe: {tcpSocket: {port: 1.5}}",
        "resources: {limits: {nvidia.com/gpu: '8', cpu: 0.5, memory: 16GB}}",
    ],
}


def with_fragment(place, text):
    return re.sub(
        f"( +)#{place}", lambda m: "\n".join(m[1] + line for line in text.split("\n")), JOB
    )


def boundary_cases(schema, wrap=lambda value: value):
    """Wrong types, and values on each side of each bound, for all of the spec but its template."""
    values = [1, "1", True, [], {}]
    if "minimum" in schema:
        values += [
            schema["minimum"] - 1,
            schema["minimum"],
            schema["maximum"],
            schema["maximum"] + 1,
        ]
    if "maxLength" in schema:
        values += ["", "é" * schema["maxLength"], "a" * (schema["maxLength"] + 1)]
    for value in values + [choice for c in schema.get("enum", []) for choice in (c, c.lower())]:
        yield wrap(value)
    for name, field in schema.get("properties", {}).items():
        if name != "template":
            yield from boundary_cases(field, lambda value, name=name: wrap({name: value}))
    if "items" in schema:
        yield from boundary_cases(schema["items"], lambda value: wrap([value]))


def whole_files():
    job = yaml.safe_load(JOB)
    as_json = json.dumps(
        {**job, "metadata": {"name": "NAME", "annotations": {"a": "😀/\x7f"}}}, indent="\t"
    )
    items = {"apiVersion": "v1", "kind": "List", "items": [job]}
    second = JOB.replace("NAME", "NAME-b")
    block = with_fragment("container", "args:\n- |\n  a\n  b")
    yield from [
        JOB,
        as_json,
        as_json.replace("/", "\\/"),
        as_json + as_json.replace("NAME", "NAME-b"),
    ]
    yield from [
        json.dumps(items),
        yaml.safe_dump(items),
        yaml.safe_dump(job, default_flow_style=True),
    ]
    yield from [
        f"---\n{JOB}---\n# nothing\n--- # two\n{second}---\n",
        f"{JOB}...\n",
        f"{JOB}...\n---\n{second}",
    ]
    yield from ["\ufeff" + JOB, "\ufeff" + as_json, block.replace("\n", "\r\n"), block.rstrip()]
    yield from [JOB.replace("  #spec", "\t"), JOB.replace("  #spec", "\t# note"), JOB + "\t\n"]
    yield from [json.dumps([job]), as_json[:-1], as_json[:-2] + ",\n}", f"--- {json.dumps(job)}"]
    yield from [
        JOB + "status: {phase: 1}\n",
        JOB + "status: {fase: a}\n",
        JOB + "x-anchors: &a {}\n",
    ]
    yield from [
        JOB.replace("v1alpha1", "v1"),
        JOB.replace("kind: TrainingJob\n", ""),
        JOB[: JOB.index("spec:")],
    ]
    yield from [
        JOB.replace("        command: [python, train.py]\n", "").replace("#spec", "launch: Ranks")
    ]
    for name in ("1NAME", "NAME.b", "NAME-", "NAME_b", "NAME" + "x" * 52, "NAME" + "x" * 53):
        yield JOB.replace("NAME", name)


def corpus():
    for value in re.split(r" \| |\n", SCALARS.strip()) + BLOCKS:
        # A quantity may be anything, so this shows the type that a scalar is given.
        indented = value.replace("\n", "\n    ")
        yield with_fragment("container", f"resources:\n  limits:\n    x: {indented}")
    for place, fragments in FRAGMENTS.items():
        yield from (with_fragment(place, fragment) for fragment in fragments)
    crd = yaml.load((REPO / "crds/rankwise.dev_trainingjobs.yaml").read_text(), yaml.CSafeLoader)
    spec = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
    for fields in boundary_cases(spec):
        if isinstance(fields, dict):
            yield with_fragment(
                "spec", "\n".join(f"{k}: {json.dumps(v)}" for k, v in fields.items())
            )
    yield from whole_files()


def by_name(objects):
    return {item["metadata"]["name"]: item for item in objects}


def is_within(ours, stored):
    """Whether the server stored what we read. It adds defaults and drops nulls."""
    if isinstance(ours, dict) and isinstance(stored, dict):
        return all(
            v is None or is_within(v, stored.get(k)) for k, v in ours.items() if k != "status"
        )
    if isinstance(ours, list) and isinstance(stored, list):
        return len(ours) == len(stored) and all(map(is_within, ours, stored))
    return type(ours) is type(stored) and ours == stored


@pytest.fixture
def cases(tmp_path):
    texts = {f"c{i:04}": text for i, text in enumerate(corpus())}
    for name, text in texts.items():
        (tmp_path / f"{name}.yaml").write_bytes(text.replace("NAME", name).encode())
    (tmp_path / "utf16.yaml").write_bytes(JOB.replace("NAME", "utf16").encode("utf-16"))
    return {**texts, "utf16": JOB}


def test_validate_agrees_with_the_server(namespace, cases, tmp_path):
    flags = ["-f", tmp_path, "-o", "json"]
    server = namespace.kubectl("create", "--dry-run=server", *flags, check=False)
    offline = plugin("validate", *flags, code=1)
    stored = by_name(json.loads("[" + server.stdout.replace("}\n{", "},{") + "]"))
    ours = by_name(json.loads(offline.stdout)["items"])

    def explain(name):
        case = re.search(r"c\d{4}|utf16", name)[0]
        said = re.findall(f"{case}.{{0,200}}", server.stderr + offline.stderr)
        lines = [line for line in cases[case].splitlines() if line not in JOB]
        values = [
            found[name]["spec"] for found in (stored, ours) if name in stored and name in ours
        ]
        return f"{name}: server {name in stored}, validate {name in ours}: {lines} {said} {values}"

    differing = [n for n in stored | ours if not is_within(ours.get(n), stored.get(n))]
    assert not differing, "\n".join(map(explain, differing))
    assert 150 < len(stored) < len(cases) - 150
