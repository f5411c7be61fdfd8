import pytest
from harness.docs import blocks
from harness.paths import REPO

EXAMPLES = [
    pytest.param(path.read_text(), id=path.parent.name)
    for path in sorted(REPO.glob("examples/*/job.yaml"))
]


@pytest.mark.parametrize("manifest", [*EXAMPLES, *blocks("yaml", "kind: TrainingJob")])
def test_the_server_accepts_what_we_show(cluster, manifest):
    applied = cluster.kubectl("apply", "--dry-run=server", "-f", "-", input=manifest)
    assert "trainingjob.rankwise.dev/" in applied.stdout
