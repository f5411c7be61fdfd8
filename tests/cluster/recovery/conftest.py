import pytest
from harness.cluster import Namespace

NOTICE_DEAD_NODES_SOON = "--node-monitor-grace-period=15s --node-monitor-period=1s"


@pytest.fixture(scope="package")
def three_nodes(start_cluster):
    """The operator is on node-0. DNS caches "no such name", as many clusters' does."""
    with start_cluster(
        "three",
        "--nodes",
        "3",
        RANKWISE_CLUSTER_CONTROLLER_FLAGS=NOTICE_DEAD_NODES_SOON,
        RANKWISE_CLUSTER_DNS="cache 30",
    ) as cluster:
        cluster.kubectl("cordon", "node-1", "node-2")
        cluster.script("deploy", "operator")
        cluster.kubectl("uncordon", "node-1", "node-2")
        yield cluster


@pytest.fixture
def wide_namespace(three_nodes):
    three_nodes.kubectl("wait", "--for=condition=Ready", "nodes", "--all", "--timeout=120s")
    with Namespace.temporary(three_nodes) as namespace:
        yield namespace
