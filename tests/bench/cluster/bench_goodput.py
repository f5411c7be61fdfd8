"""The share of a job's time that trains, through three faults, beside tuned elastic torchrun.

goodput_job.py takes 360 steps in two pods, each on a machine of its own, in a cluster of four with
Kubernetes' default timers. A rank is killed after step 85, the second pod is deleted after step
175, and a machine dies after step 265. Goodput is the steps times the undisturbed step time, over
the time from the first step to the last. That step time is the mean of a run of the same job with
no saves and no faults, just before and just after each row's run. The machine's speed drifts
between those runs, so a second column takes the row's own median step in its place.

Rankwise has default settings and tolerations, preloads torch, and keeps its snapshots in storage
too. The peer is an Indexed Job with `tolerationSeconds: 0` and a tuned rendezvous. It saves when it
is told to stop, and at the interval that Young's formula gives for the measured cost of a save.
Rankwise loses its coordinator's machine. The peer is spared that and loses the other one, since its
surviving agent hangs for minutes on a rendezvous that has gone silent. CASES picks rows by name.
"""

import contextlib
import itertools
import math
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2]))

from harness.api import Api
from harness.cluster import Cluster
from harness.host_pods import host_pod_spec, training_job
from harness.indexed_job import AT_ONCE, TUNED, torchrun_job
from harness.machines import apart, await_all_nodes, dead, deploy_operator_on_node_0, sparing_node_0
from harness.waiting import wait_until

JOB = Path(__file__).with_name("goodput_job.py")
STEPS, FAULTS_AFTER, CALM_STEPS = 360, (85, 175, 265), 70
CASES = os.environ.get("CASES", "spare plain spare spare plain spare spare peer").split()
THREADS = {"name": "OMP_NUM_THREADS", "value": "1"}


def submit_ours(space, folder, steps, mode, spares=0):
    pod = host_pod_spec(["python", JOB, folder, steps, mode], folder)
    pod["containers"][0]["env"] += [THREADS]
    pod |= apart({"rankwise.dev/job": "probe"})
    restart = {"preload": ["torch"]}
    space.submit(training_job("probe", pod, nodes=2, spares=spares, restart=restart))


def submit_peer(space, folder, steps, mode):
    pod = {"tolerations": [AT_ONCE], **apart({"job-name": "probe"})}
    service, job = torchrun_job(2, ["--nnodes=2", "--max-restarts=9", TUNED], JOB, folder, pod)
    container = job["spec"]["template"]["spec"]["containers"][0]
    container["command"] += [str(steps), str(mode)]
    container["env"] += [THREADS]
    job["spec"]["backoffLimit"] = 100
    space.create("services", service)
    space.create("jobs", job)


def pod_of_node(space, number):
    keys = ("rankwise.dev/node-rank", "batch.kubernetes.io/job-completion-index")
    live = (pod for pod in space.list("pods") if pod["status"]["phase"] == "Running")
    return next(p for p in live if str(number) in map(p["metadata"]["labels"].get, keys))


def run(api, submit, steps, mode, faults_after=(), **options):
    """The time and number of each step, and the status of a TrainingJob."""
    await_all_nodes(api.cluster)
    with (
        tempfile.TemporaryDirectory() as name,
        api.temporary_namespace() as space,
        contextlib.ExitStack() as outage,
    ):
        folder = Path(name)
        (folder / "steps").touch()

        def marks():
            lines = (folder / "steps").read_text().split("\n")[:-1]
            return [(float(line.split()[0]), int(line.split()[1])) for line in lines]

        def reach(step):
            deadline = time.monotonic() + 900
            while not (seen := marks()) or seen[-1][1] < step:
                assert time.monotonic() < deadline, f"stuck after {seen[-1:]}"
                time.sleep(0.1)

        doomed = 0 if submit is submit_ours else 1
        faults = [
            (folder / "kill").touch,
            lambda: space.delete("pods", pod_of_node(space, 1)["metadata"]["name"]),
            lambda: outage.enter_context(
                dead(api.cluster, pod_of_node(space, doomed)["spec"]["nodeName"])
            ),
        ]
        with sparing_node_0(api.cluster):
            submit(space, folder, steps, mode, **options)
            for step, fault in zip(faults_after, faults, strict=False):
                reach(step)
                fault()
            reach(steps)
        status = {}
        if submit is submit_ours:
            status = wait_until(
                lambda: space.get("trainingjobs", "probe")["status"],
                lambda s: "completionTime" in s,
            )
        space.kubectl("delete", "tj,jobs", "--all", "--wait=false")
        return marks(), status


def gaps_of(marks):
    return [later - earlier for (earlier, _), (later, _) in itertools.pairwise(marks)]


def pauses_of(marks, usual):
    """From the last new step before each fault to the first new one after it, less a usual step."""
    firsts = sorted({step: moment for moment, step in reversed(marks)}.items())
    gaps = {step: moment - before for (_, before), (step, moment) in itertools.pairwise(firsts)}
    return [max(gaps[step] for step in range(after, after + 30)) - usual for after in FAULTS_AFTER]


def best_save_interval(api, usual):
    gaps = gaps_of(run(api, submit_peer, 31, 10)[0])
    cost, between_faults = statistics.mean(gaps[9::10]) - usual, STEPS * usual / len(FAULTS_AFTER)
    return max(1, round(math.sqrt(2 * cost * between_faults) / usual))


def calm_step_seconds(api):
    return statistics.mean(gaps_of(run(api, submit_ours, CALM_STEPS, 0)[0])[10:])


def print_row(name, marks, status, calm):
    usual = statistics.mean(calm)
    elapsed, pauses = marks[-1][0] - marks[0][0], pauses_of(marks, usual)
    lost = elapsed - (STEPS - 1) * usual
    seconds = " | ".join(f"{value:.1f} s" for value in (lost, *pauses, lost - sum(pauses)))
    steps = (usual, statistics.median(gaps_of(marks)))
    shares = " | ".join(f"{(STEPS - 1) * step / elapsed:.1%}" for step in steps)
    shares += f" | {status.get('goodputPercent', '')}"
    print(f"| {name} | {shares} | {seconds} | {calm[0]:.3f}, {calm[1]:.3f} s |", flush=True)


def measure(api):
    print("| Job | Goodput | By its median step | In status ", end="")
    print("| Lost | Rank | Pod | Machine | Elsewhere | Calm step |")
    print("|---" * 10 + "|")
    after, statuses = calm_step_seconds(api), []
    for case in CASES:
        before = after
        if case == "peer":
            every = best_save_interval(api, before)
            name = f"torchrun, saving every {every} steps"
            marks, status = run(api, submit_peer, STEPS, every, FAULTS_AFTER)
        else:
            name, spares = {"spare": ("Rankwise, with a spare", 1), "plain": ("Rankwise", 0)}[case]
            marks, status = run(api, submit_ours, STEPS, "snapshots", FAULTS_AFTER, spares=spares)
        after = calm_step_seconds(api)
        print_row(name, marks, status, (before, after))
        statuses.append((name, status))
    for name, status in statuses:
        for phases in status.get("restartSeconds", []):
            print(name, phases)
        print(name, {key: value for key, value in status.items() if key.startswith("seconds")})


cluster = Cluster(f"bench-{os.getpid()}")
try:
    cluster.script("cluster", "up", "--nodes", "4")
    deploy_operator_on_node_0(cluster)
    measure(Api(cluster))
finally:
    cluster.script("cluster", "down")
