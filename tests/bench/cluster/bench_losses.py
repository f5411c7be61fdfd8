"""From a lost pod or machine to the next step, on four nodes, beside elastic torchrun.

steady_probe.py runs with one rank on each machine. Rankwise has default settings and tolerations,
and preloads torch. The peer is an Indexed Job with `tolerationSeconds: 0` and a tuned rendezvous.
Its spare is a third agent that waits, and it never loses the pod that holds its rendezvous, unless
that is its only one. Kubernetes' own timers have their defaults. A loss is detected when the job's
status counts it. With a spare, each figure is the median of ROUNDS runs; without, it is one run.
"""

import contextlib
import os
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2]))

from harness.api import Api
from harness.cluster import Cluster
from harness.host_pods import host_pod_spec, training_job
from harness.indexed_job import AT_ONCE, TUNED, torchrun_job
from harness.machines import apart, await_all_nodes, dead, deploy_operator_on_node_0, sparing_node_0
from harness.waiting import wait_until

PROBE = Path(__file__).with_name("steady_probe.py")
ROUNDS = int(os.environ.get("ROUNDS", 3))
POD_NAME = {"name": "POD_NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}


def submit_ours(space, folder, nodes, spares):
    pod = host_pod_spec(["python", PROBE, folder], folder, with_runtime=False)
    pod["containers"][0]["env"].append(POD_NAME)
    pod |= apart({"rankwise.dev/job": "probe"})
    job = training_job("probe", pod, nodes=nodes, spares=spares, restart={"preload": ["torch"]})
    space.submit(job).await_status(phase="Running", **({"sparesReady": spares} if spares else {}))


def submit_peer(space, folder, nodes, spares):
    flags = [f"--nnodes={nodes}", "--max-restarts=9", TUNED]
    pod = {"tolerations": [AT_ONCE], **apart({"job-name": "probe"})}
    service, job = torchrun_job(nodes + spares, flags, PROBE, folder, pod)
    job["spec"]["template"]["spec"]["containers"][0]["env"].append(POD_NAME)
    space.create("services", service)
    space.create("jobs", job)


def delete_pod(space, pod):
    space.delete("pods", pod["metadata"]["name"])
    return contextlib.nullcontext()


def kill_machine(space, pod):
    return dead(space.api.cluster, pod["spec"]["nodeName"])


def time_of_detection(space):
    space.kubectl("wait", "tj/probe", "--for=jsonpath={.status.disruptions}=1", "--timeout=600s")
    return time.time()


def measure(api, submit, fault, nodes, spares):
    """Seconds from the fault to the next step, and from its detection."""
    await_all_nodes(api.cluster)
    with (
        tempfile.TemporaryDirectory() as folder,
        api.temporary_namespace() as space,
        ThreadPoolExecutor() as background,
    ):
        file = Path(folder, "starts")
        file.touch()

        def starts(after):
            lines = map(str.split, file.read_text().splitlines())
            found = [(float(moment), pod) for moment, pod in lines if float(moment) > after]
            return found if len(found) >= nodes else None

        with sparing_node_0(api.cluster):
            submit(space, folder, nodes, spares)
            wait_until(lambda: starts(0))
        detection = background.submit(time_of_detection, space) if submit is submit_ours else None
        time.sleep(5)
        victim = space.get("pods", max(pod for _, pod in starts(0)[-nodes:]))
        began = time.time()
        with fault(space, victim):
            resumed, _ = wait_until(lambda: starts(began), timeout=600)[nodes - 1]
        space.kubectl("delete", "tj,jobs", "--all", "--cascade=foreground")
        return resumed - began, resumed - detection.result() if detection else None


CASES = [
    ("A pod is deleted, with a spare", delete_pod, 2, 1, "10x"),
    ("A machine dies, with a spare", kill_machine, 2, 1, "9 s, and ahead"),
    ("The same, with no spare", kill_machine, 2, 0, "25 s"),
    ("The machine of a one-pod job dies", kill_machine, 1, 0, "75 s"),
]

cluster = Cluster(f"bench-{os.getpid()}")
try:
    cluster.script("cluster", "up", "--nodes", "4")
    deploy_operator_on_node_0(cluster)
    api = Api(cluster)
    print(
        "| Fault | Rankwise | After detection | Peer | Ratio | Target |\n|---|---|---|---|---|---|"
    )
    for name, fault, nodes, spares, target in CASES:
        runs = [
            (
                *measure(api, submit_ours, fault, nodes, spares),
                measure(api, submit_peer, fault, nodes, spares)[0],
            )
            for _ in range(ROUNDS if spares else 1)
        ]
        ours, detected, peer = map(statistics.median, zip(*runs, strict=True))
        figures = f"{ours:.2f} s | {detected:.2f} s | {peer:.2f} s | {peer / ours:.1f}x"
        print(f"| {name} | {figures} | {target} |", flush=True)
finally:
    cluster.script("cluster", "down")
