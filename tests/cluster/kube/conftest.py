import contextlib

import pytest
from harness.cluster import Namespace
from harness.kube_driver import Driver
from harness.proxy import Proxy


@pytest.fixture
def namespace(control_plane):
    with Namespace.temporary(control_plane) as namespace:
        yield namespace


@pytest.fixture
def proxy(control_plane):
    with Proxy(control_plane) as proxy:
        yield proxy


@pytest.fixture
def connect(control_plane):
    """Returns a client of the API server, or of the proxy `through`."""

    def connect(through=control_plane, **options):
        client = drivers.enter_context(Driver(control_plane.command()))
        client.connect(kubeconfig=through.kubeconfig, **options)
        return client

    with contextlib.ExitStack() as drivers:
        yield connect
