"""The first promise: what follows the last release's user docs keeps working."""

import pytest
from harness import release
from harness.docs import blocks, run_cpp, run_python
from harness.plugin import plugin

OLD = release.source()
PAGES = [OLD / "README.md", *sorted(OLD.glob("docs/*.md"))]
MANIFESTS = [
    pytest.param(p.read_text(), id=p.parent.name) for p in sorted(OLD.glob("examples/*/job.yaml"))
]


@pytest.mark.parametrize("program", blocks("python", r"\A(import|from) ", PAGES))
def test_a_python_program_runs(tmp_path, program):
    run_python(tmp_path, program)


@pytest.mark.parametrize("program", blocks("cpp", r"int main\(", PAGES))
def test_a_cpp_program_runs(tmp_path, program):
    run_cpp(tmp_path, program)


@pytest.mark.parametrize("manifest", [*MANIFESTS, *blocks("yaml", "kind: TrainingJob", PAGES)])
def test_a_manifest_is_valid(manifest):
    plugin("validate", "--strict", "-f-", input=manifest)
