import pytest
from harness.cluster import Namespace
from harness.machines import await_all_nodes, deploy_operator_on_node_0

NOTICE_DEAD_NODES_SOON = "--node-monitor-grace-period=20s --node-monitor-period=1s"


@pytest.fixture(scope="package")
def four_nodes(start_cluster):
    """The operator is on node-0. DNS caches "no such name", as many clusters' does."""
    with start_cluster(
        "four",
        "--nodes",
        "4",
        RANKWISE_CLUSTER_CONTROLLER_FLAGS=NOTICE_DEAD_NODES_SOON,
        RANKWISE_CLUSTER_DNS="cache 30",
    ) as cluster:
        deploy_operator_on_node_0(cluster)
        yield cluster


@pytest.fixture
def wide_namespace(four_nodes):
    await_all_nodes(four_nodes)
    with Namespace.temporary(four_nodes) as namespace:
        yield namespace
