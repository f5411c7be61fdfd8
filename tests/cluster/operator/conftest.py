import contextlib
import dataclasses
import json

import pytest
from harness.api import Api, Space
from harness.operator_process import CHART, OperatorProcess
from harness.proxy import Proxy

SERVICE_ACCOUNT = "system:serviceaccount:rankwise-system:rankwise-operator"


@dataclasses.dataclass
class Rig:
    """A namespace whose operator works through a proxy, with only the chart's rights."""

    space: Space
    proxy: Proxy

    def operator(self, *flags):
        return OperatorProcess(
            self.space.api.cluster, self.proxy, f"--namespace={self.space.name}", *flags
        )

    def pods_created(self):
        return sum(request.status == 201 for request in self.proxy.matching("POST", "/pods$"))


@pytest.fixture(scope="package")
def plane(start_cluster):
    """A control plane with the chart installed. Having no node, it runs no operator."""
    # It would delete the pods that tests bind to a node that does not exist.
    flags = {"RANKWISE_CLUSTER_CONTROLLER_FLAGS": "--controllers=*,-podgc"}
    with start_cluster("operator", "--control-plane-only", **flags) as cluster:
        cluster.run(
            *("helm", "upgrade", "--install", "rankwise", CHART, "--set=replicas=0"),
            *("--namespace=rankwise-system", "--create-namespace"),
            "--set-json=metrics.readers="
            + json.dumps([{"kind": "Group", "name": "system:serviceaccounts:rankwise-system"}]),
        )
        Api(cluster).await_served("rankwise.dev/v1alpha1/trainingjobs")
        yield cluster


@pytest.fixture(scope="module")
def setting(plane):
    api = Api(plane)

    @contextlib.contextmanager
    def rig():
        with Proxy(plane, as_user=SERVICE_ACCOUNT) as proxy:
            space = api.new_namespace()
            try:
                yield Rig(space, proxy)
            finally:
                space.remove()

    return rig


@pytest.fixture
def rig(setting):
    with setting() as rig:
        yield rig
