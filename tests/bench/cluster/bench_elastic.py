"""What a change of members costs an elastic job, beside elastic torchrun.

elastic_probe.py runs on three machines, and may run on two. One is cordoned and its pod deleted;
then it is uncordoned. Rankwise preloads torch and rankwise, and takes and resumes snapshots. The
peer is an Indexed Job with a tuned rendezvous, which saves and loads nothing, and never loses the
pod that holds its rendezvous. A pause is the time between two steps, less one step's usual time.
Each figure is the median of ROUNDS runs.
"""

import os
import statistics
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2]))

from harness.api import Api
from harness.cluster import Cluster
from harness.host_pods import host_pod_spec, training_job
from harness.indexed_job import AT_ONCE, TUNED, torchrun_job
from harness.machines import apart, cordoned, deploy_operator_on_node_0, on_notice, sparing_node_0
from harness.waiting import wait_until

PROBE = Path(__file__).with_name("elastic_probe.py")
ROUNDS = int(os.environ.get("ROUNDS", 3))


def submit_ours(space, folder):
    pod = host_pod_spec(["python", PROBE, folder], folder) | apart({"rankwise.dev/job": "probe"})
    spec = {"elastic": {"minNodes": 2}, "restart": {"preload": ["torch", "rankwise"]}}
    space.submit(training_job("probe", pod, nodes=3, **spec))
    return "rankwise.dev/node-rank"


def submit_peer(space, folder):
    pod = {"tolerations": [AT_ONCE], **apart({"job-name": "probe"})}
    service, job = torchrun_job(3, ["--nnodes=2:3", "--max-restarts=9", TUNED], PROBE, folder, pod)
    space.create("services", service)
    space.create("jobs", job)
    return "batch.kubernetes.io/job-completion-index"


class Steps:
    def __init__(self, folder):
        self._file = Path(folder, "steps")
        self._file.touch()

    def read(self):
        rows = map(str.split, self._file.read_text().splitlines())
        return [(float(at), int(size), int(step), process) for at, size, step, process in rows]

    def await_start(self, size):
        """The next start at that size: its first step's time, its pause and its repeated steps."""
        known = {row[3] for row in self.read()}

        def first_row():
            rows = enumerate(self.read())
            return [i for i, row in rows if row[1] == size and row[3] not in known][:1]

        [index] = wait_until(first_row, timeout=300)
        time.sleep(5)  # until the pods that left are gone
        rows = self.read()
        usual = statistics.median(later[0] - row[0] for row, later in pairwise(rows))
        before, after = rows[index - 1 : index + 1] if index else rows[:2]
        return after[0], after[0] - before[0] - usual, before[2] + 1 - after[2]


def measure(api, submit):
    with tempfile.TemporaryDirectory() as folder, api.temporary_namespace() as space:

        def pod_at(index):
            [pod] = space.call("GET", "pods", f"?labelSelector={label}={index}")["items"]
            return pod["metadata"]["name"], pod["spec"]["nodeName"]

        steps, figures = Steps(folder), {"repeated": 0}
        with sparing_node_0(api.cluster):
            label = submit(space, folder)
            steps.await_start(3)
            name, machine = pod_at(2)
            with cordoned(api.cluster, machine):
                began = time.time()
                space.delete("pods", name)
                figures["shrink"] = steps.await_start(2)[0] - began
            _, figures["growth"], figures["repeated"] = steps.await_start(3)
        for case, rank in {"notice": 1, "coordinator": 0}.items() if submit is submit_ours else ():
            with on_notice(api.cluster, pod_at(rank)[1]):
                _, figures[case], repeated = steps.await_start(3)
            figures["repeated"] += repeated
        space.kubectl("delete", "tj,jobs", "--all", "--cascade=foreground")
        return figures


cluster = Cluster(f"bench-{os.getpid()}")
try:
    cluster.script("cluster", "up", "--nodes", "4")
    deploy_operator_on_node_0(cluster)
    rounds = [
        [measure(Api(cluster), one) for one in (submit_ours, submit_peer)] for _ in range(ROUNDS)
    ]
finally:
    cluster.script("cluster", "down")

ours, peer = (
    {case: statistics.median(run[case] for run in runs) for case in runs[0]}
    for runs in zip(*rounds, strict=True)
)
print("| Work | Rankwise | Peer | Ratio | Target |\n|---|---|---|---|---|")
for case, name, target in [
    ("shrink", "A pod is deleted and none can replace it, to the next step", "3x"),
    ("growth", "The pause of a growth", "5x"),
]:
    figures = f"{ours[case]:.2f} s | {peer[case]:.2f} s | {peer[case] / ours[case]:.1f}x"
    print(f"| {name} | {figures} | {target} |")
for case, name in [("notice", "a machine"), ("coordinator", "the coordinator's machine")]:
    ratio = f"{ours[case] / ours['growth']:.2f} of a growth's"
    print(
        f"| The pause when {name} leaves on notice | {ours[case]:.2f} s | | {ratio} | at most 1 |"
    )
repeated = sum(run["repeated"] for run, _ in rounds)
print(f"| Steps repeated in all of these pauses | {repeated} | | | 0 |")
