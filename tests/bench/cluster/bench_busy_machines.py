"""Whether busy machines are taken for dead ones.

On four nodes, three pods and a spare with default settings run four spinning ranks each, for
MINUTES. The agents, the operator and the control plane share the same cores.
"""

import os
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2]))

from harness.api import Api
from harness.cluster import Cluster
from harness.machines import apart, deploy_operator_on_node_0
from harness.operator_process import shell_job

MINUTES = float(os.environ.get("MINUTES", 10))

cluster = Cluster(f"bench-{os.getpid()}")
try:
    cluster.script("cluster", "up", "--nodes", "4")
    deploy_operator_on_node_0(cluster)
    shape = {"nodes": 3, "spares": 1, "processesPerNode": 4, "launch": "Ranks"}
    manifest = shell_job(
        "busy", "while :; do :; done", pod=apart({"rankwise.dev/job": "busy"}), **shape
    )
    job = Api(cluster).new_namespace().submit(manifest)
    job.await_status(sparesReady=1)
    time.sleep(MINUTES * 60)
    status, load = job.status(), os.getloadavg()[0]
    retired = status["disruptions"] + len(job.events().get("SpareLost", []))
    print("| Minutes | Load | Members retired | Attempts ended |\n|---|---|---|---|")
    print(
        f"| {MINUTES:g} | {load:.0f} on {os.cpu_count()} cores | {retired} | {status['attempt']} |"
    )
finally:
    cluster.script("cluster", "down")
