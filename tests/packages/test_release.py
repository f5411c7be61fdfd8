import yaml
from harness.packages import VERSION, run
from harness.paths import REPO

import rankwise

CHART = REPO / "charts/rankwise"


def test_one_version_feeds_everything():
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert (chart["version"], chart["appVersion"], rankwise.__version__) == (VERSION,) * 3


def test_the_packaged_chart_is_whole(tmp_path):
    run("helm", "package", CHART, cwd=tmp_path)
    template = ["helm", "template", "--include-crds", "--set", "image.repository=example/rankwise"]
    manifests = run(*template, tmp_path / f"rankwise-{VERSION}.tgz")
    assert manifests == run(*template, CHART)
    assert f"example/rankwise:{VERSION}" in manifests
    assert "CustomResourceDefinition" in {
        item["kind"] for item in yaml.safe_load_all(manifests) if item
    }


def test_the_workflows_pass_actionlint():
    assert run("actionlint", *(REPO / ".github/workflows").iterdir(), cwd=REPO) == ""
