"""The operator's speed and size on a real control plane, which has no node.

It runs as a process with the chart's default flags, under the chart's service account. A rate is
from the submission until all 512 pods exist. The floor is the administrator posting the same pods
over 8 connections, with a ConfigMap as their owner and labels under another domain, and once more
with no metadata but a name. They alternate with ours, and the median of seven counts. The peer is
Kubernetes' Indexed Job with the same pod spec, on a controller manager with its default rate limit
and on one without. CPU per pod covers creating a job's pods and following each until it runs, for
which this script plays the scheduler and the kubelet. Memory is the resident set, shared libraries
included. An argument, `speed` or `size`, runs only that half.
"""

import json
import signal
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import yaml
from control_plane import (
    NO_RATE_LIMIT,
    await_count,
    await_leader,
    control_plane,
    cpu_seconds,
    install_chart,
    resident_mib,
)
from harness.operator_process import shell_job, start_pod

PODS = 512
threads = ThreadPoolExecutor(8)


def seconds_until_pods(space, pods, submit):
    start = time.perf_counter()
    submit()
    await_count(space, "pods", lambda present: present >= pods)
    return time.perf_counter() - start


def ours(api, pods=PODS):
    space = api.new_namespace()
    submit = lambda: space.submit(shell_job("job", "true", nodes=pods))  # noqa: E731
    return seconds_until_pods(space, pods, submit)


def foreign_metadata(space, pod):
    """The pod's own, but such that the operator does not take it for one of a job."""
    owner = space.create("configmaps", {"metadata": {"name": "owner"}})["metadata"]
    metadata = json.loads(json.dumps(pod["metadata"]).replace("rankwise.dev/", "example.test/"))
    reference = {"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": owner["uid"]}
    metadata["ownerReferences"][0] |= reference
    return metadata | {"namespace": space.name}


def plain_posts(api, pod, with_metadata=True):
    space = api.new_namespace()
    metadata = foreign_metadata(space, pod) if with_metadata else {}
    pods = ({**pod, "metadata": metadata | {"name": f"p-{i}"}} for i in range(PODS))
    bodies = [json.dumps(each).encode() for each in pods]
    path = space.path("pods")
    post_all = lambda: threads.map(lambda body: api.request("POST", path, body), bodies)  # noqa: E731
    return seconds_until_pods(space, PODS, post_all)


def indexed_job(api, pod):
    space = api.new_namespace()
    spec = {"completionMode": "Indexed", "completions": PODS, "parallelism": PODS}
    job = {"metadata": {"name": "job"}, "spec": {**spec, "template": {"spec": pod["spec"]}}}
    return seconds_until_pods(space, PODS, lambda: space.create("jobs", job))


def rendered_pod(api):
    manifest = json.dumps(shell_job("job", "true", nodes=2))
    command = ("kubectl-rankwise", "render", "-f", "-")
    return list(yaml.safe_load_all(api.cluster.run(*command, input=manifest).stdout))[-1]


def creation(api, operator, pod):
    """Our rate, both floors', and what the floors' pods cost the operator in CPU."""
    own, floor, bare, idle_cpu = [], [], [], []
    for _ in range(8):
        own.append(ours(api))
        time.sleep(1.5)  # for its last status write
        before = cpu_seconds(operator)
        floor.append(plain_posts(api, pod))
        idle_cpu.append(cpu_seconds(operator) - before)
        bare.append(plain_posts(api, pod, with_metadata=False))
    # The first round is left out: the API server holds a create for 2 s if its CRD is new.
    return *(PODS / statistics.median(times[1:]) for times in (own, floor, bare)), max(idle_cpu)


def cpu_per_pod(api, operator, pods):
    """In milliseconds; and the seconds until a small job submitted just after it has its pods."""
    space, behind = api.new_namespace(), api.new_namespace()
    before = cpu_seconds(operator)
    job = space.submit(shell_job("job", "true", nodes=pods))
    await_count(space, "pods", lambda present: present >= 50)
    wait = seconds_until_pods(behind, 2, lambda: behind.submit(shell_job("job", "true", nodes=2)))
    await_count(space, "pods", lambda present: present == pods)
    list(threads.map(lambda rank: start_pod(space, f"job-0-{rank}"), range(pods)))
    job.await_running(0)
    return 1000 * (cpu_seconds(operator) - before) / pods, wait


def hand_over(first, second):
    start = time.perf_counter()
    first.process.send_signal(signal.SIGTERM)
    while second.http("/readyz") != (200, "leading\n"):
        time.sleep(0.01)
    return time.perf_counter() - start


def memory(api, replica):
    """Idle, with 500 jobs of 8 pods, and the hand-over to a standby with as many."""
    with replica() as operator:
        await_leader(operator)
        idle = resident_mib(operator)
        space = api.new_namespace()
        list(threads.map(lambda i: space.submit(shell_job(f"j{i}", "true", nodes=8)), range(500)))
        await_count(space, "pods", lambda present: present == 4000 or operator.process.poll())
        assert operator.process.poll() is None, "the operator exited"
        operator.http("/metrics")
        loaded = resident_mib(operator)
        with replica() as standby:
            standby.port()
            return idle, loaded, hand_over(operator, standby)


def row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def measure_size():
    with control_plane() as api:
        idle, loaded, handed = memory(api, install_chart(api))
        row("Memory, idle", f"{idle:.1f} MiB", "", "", "under 20")
        row("Memory, 500 jobs x 8 pods", f"{loaded:.1f} MiB", "", "", "under 40")
        row("Hand-over until ready, with 4,000 pods", f"{handed:.2f} s", "", "", "within 2 s")


def measure_speed():
    def compare(name, peer, target=""):
        row("512 pods", f"{rate:.0f}/s", f"{name}: {peer:.0f}/s", f"{rate / peer:.2f}", target)

    with control_plane(NO_RATE_LIMIT) as api, install_chart(api)() as operator:
        await_leader(operator)
        pod = rendered_pod(api)
        rate, floor, bare, foreign = creation(api, operator, pod)
        compare("plain POSTs", floor, "at least 0.8")
        compare("plain POSTs without metadata", bare)
        compare("Indexed Job without its rate limit", PODS / indexed_job(api, pod))
        row("CPU while others create 512 pods", f"{1000 * foreign:.1f} ms", "", "", "nothing")

        (small, _), (large, wait) = (cpu_per_pod(api, operator, pods) for pods in (200, 2000))
        growth = (f"{large:.2f} ms", f"at 200 pods: {small:.2f} ms", f"{large / small:.2f}")
        row("CPU per pod at 2,000 pods", *growth, "under 2")
        row("A small job behind one of 2,000 pods", f"{wait:.2f} s", "", "", "within 2 s")
    with control_plane() as api:
        compare("Indexed Job", PODS / indexed_job(api, pod))


if __name__ == "__main__":
    parts = {"speed": measure_speed, "size": measure_size}
    print("| Work | Ours | Peer | Ratio | Target |\n|---|---|---|---|---|")
    for part in sys.argv[1:] or parts:
        parts[part]()
