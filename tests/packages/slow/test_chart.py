import sys

import pytest
from cluster.conftest import start_cluster  # noqa: F401 - a fixture
from harness.cluster import Namespace
from harness.host_pods import host_pod_spec, training_job
from harness.packages import TRAINED, VERSION, copy_consumer, run
from harness.paths import REPO

IMAGE = "testbed.local/rankwise"


@pytest.mark.timeout(600)
def test_the_packaged_chart_runs_a_job(start_cluster, tmp_path):  # noqa: F811
    run("helm", "package", REPO / "charts/rankwise", cwd=tmp_path)
    project = copy_consumer(tmp_path / "project")
    with start_cluster("chart") as cluster:
        cluster.script("image", "rankwise", tmp_path / "image")
        cluster.script(
            "cluster",
            "image",
            f"{IMAGE}:{VERSION}",
            tmp_path / "image",
            "/usr/bin/rankwise-operator",
        )
        chart = tmp_path / f"rankwise-{VERSION}.tgz"
        cluster.run(
            "helm", "install", "rankwise", chart, "--wait", "--set", f"image.repository={IMAGE}"
        )
        pod = host_pod_spec([sys.executable, project / "train.py", project / "tokens.bin"], project)
        with Namespace.temporary(cluster) as namespace:
            namespace.apply(training_job("packaged", pod, nodes=2))
            namespace.await_end("packaged")
            assert namespace.status("packaged")["phase"] == "Succeeded"
            assert TRAINED in namespace.logs("packaged")
