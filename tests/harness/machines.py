"""A cluster of several machines, and what can befall them."""

import contextlib

WORKERS = ("node-1", "node-2", "node-3")


def deploy_operator_on_node_0(cluster):
    cluster.kubectl("cordon", *WORKERS)
    cluster.script("deploy", "operator")
    cluster.kubectl("uncordon", *WORKERS)


def await_all_nodes(cluster):
    cluster.kubectl("wait", "--for=condition=Ready", "nodes", "--all", "--timeout=120s")


def apart(labels):
    """For a pod spec: no two pods with these labels share a machine."""
    rule = {"labelSelector": {"matchLabels": labels}, "topologyKey": "kubernetes.io/hostname"}
    return {
        "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [rule]}}
    }


def sparing_node_0(cluster):
    """Pods that are scheduled meanwhile can lose their machine without the operator's."""
    return cordoned(cluster, "node-0")


@contextlib.contextmanager
def cordoned(cluster, *nodes):
    cluster.kubectl("cordon", *nodes)
    try:
        yield
    finally:
        cluster.kubectl("uncordon", *nodes)


@contextlib.contextmanager
def on_notice(cluster, node, taint="aws-node-termination-handler/spot-itn"):
    cluster.kubectl("taint", "node", node, f"{taint}:NoSchedule")
    try:
        yield
    finally:
        cluster.kubectl("taint", "node", node, f"{taint}-")


def dead(cluster, *nodes):
    return _fault(cluster, nodes, "kill", "start")


def cut_off(cluster, *nodes):
    return _fault(cluster, nodes, "cut", "heal")


@contextlib.contextmanager
def _fault(cluster, nodes, begin, end):
    with contextlib.ExitStack() as undo:
        for node in nodes:
            cluster.script("cluster", "node", begin, node)
            undo.callback(cluster.script, "cluster", "node", end, node)
        yield
