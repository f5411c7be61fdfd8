"""Clusters for the tests. RANKWISE_KEEP_CLUSTER=NAME reuses them and leaves them running."""

import contextlib
import os
import subprocess

import pytest
from harness.cluster import Cluster, Namespace
from harness.paths import REPO
from harness.side_by_side import outcomes  # noqa: F401

KEEP = os.environ.get("RANKWISE_KEEP_CLUSTER")


@pytest.fixture(scope="session")
def start_cluster():
    """`with start_cluster(label, *up_flags, **variables) as cluster`, for one of a test's own."""
    check = subprocess.run([REPO / "scripts/cluster", "check"], capture_output=True, text=True)
    if check.returncode != 0:
        pytest.skip(check.stderr.strip())

    @contextlib.contextmanager
    def start(label, *flags, **variables):
        cluster = Cluster(f"{KEEP or f'test-{os.getpid()}'}-{label}", **variables)
        try:
            if not (KEEP and cluster.is_up()):
                cluster.script("cluster", "up", *flags)
            yield cluster
        finally:
            if not KEEP:
                cluster.script("cluster", "down")

    return start


@pytest.fixture(scope="session")
def control_plane(start_cluster):
    """An API server and controllers, with no node, no CRD and no operator."""
    with start_cluster("api", "--control-plane-only") as cluster:
        yield cluster


@pytest.fixture(scope="session")
def cluster(start_cluster):
    """One real node, with the chart installed and the operator running as a pod."""
    with start_cluster("node") as cluster:
        cluster.script("deploy", "operator")
        yield cluster


@pytest.fixture
def namespace(cluster):
    """A new namespace in `cluster`."""
    with Namespace.temporary(cluster) as namespace:
        yield namespace
