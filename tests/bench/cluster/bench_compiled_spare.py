"""From a deleted pod to the next step under torch.compile: with a spare, with a new pod, and with a
new pod that gets no compile cache. All preload torch."""

import os
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2]))

from harness.api import Api
from harness.cluster import Cluster
from harness.host_pods import host_pod_spec, training_job
from harness.machines import deploy_operator_on_node_0
from harness.waiting import wait_until

PROBE = Path(__file__).parents[1] / "frameworks/compiled_probe.py"


def measure(api, spares, env):
    with tempfile.TemporaryDirectory() as folder, api.temporary_namespace() as space:
        (steps := Path(folder, "steps")).touch()

        def first_step_of(attempt):
            rows = map(str.split, steps.read_text().splitlines())
            return [float(at) for at, number in rows if int(number) == attempt][:1]

        pod = host_pod_spec(["python", PROBE, folder, 0], folder, env=env)
        restart = {"preload": ["torch", "rankwise"]}
        job = space.submit(training_job("probe", pod, nodes=2, spares=spares, restart=restart))
        wait_until(lambda: first_step_of(0), timeout=300)
        time.sleep(30)
        [pod] = space.call("GET", "pods", "?labelSelector=rankwise.dev/node-rank=1")["items"]
        began = time.time()
        space.delete("pods", pod["metadata"]["name"])
        [ended] = wait_until(lambda: first_step_of(1), timeout=300)
        print(wait_until(lambda: job.status().get("restartSeconds")), file=sys.stderr)
        space.kubectl("delete", "tj", "--all", "--cascade=foreground")
        return ended - began


cluster = Cluster(f"bench-{os.getpid()}")
try:
    cluster.script("cluster", "up", "--nodes", "4")
    deploy_operator_on_node_0(cluster)
    spare, new = (measure(Api(cluster), spares, {}) for spares in (1, 0))
    bare = measure(Api(cluster), 0, {"TORCHINDUCTOR_CACHE_DIR": "/tmp/not-shared"})
finally:
    cluster.script("cluster", "down")
print("| A spare | A new pod | One with no cache | Ratio | Target |\n|---|---|---|---|---|")
print(f"| {spare:.2f} s | {new:.2f} s | {bare:.2f} s | {bare / spare:.1f}x | 5x |")
