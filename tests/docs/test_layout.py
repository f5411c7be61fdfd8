"""The rules of docs/architecture.md on what may include what."""

import re

import pytest
from harness.paths import REPO

TOPS = ["common", "runtime", "operator"]
SOURCES = sorted(
    path.relative_to(REPO).as_posix()
    for top in TOPS
    for path in (REPO / top).rglob("*")
    if path.suffix in (".h", ".cpp")
)
# What reaches sockets, processes, files or the clock.
INPUT_AND_OUTPUT = (
    "common/net/",
    "runtime/agent/link/",
    "runtime/agent/output/",
    "runtime/agent/process/",
)

# A folder, and all that it may include of ours. The longest folder that holds a file decides.
ALLOWED = {
    "common/include/": ["common/include/"],
    "common/base/": ["common/include/", "common/base/"],
    "common/net/": ["common/include/", "common/base/", "common/net/"],
    "common/protocol/": ["common/include/", "common/base/", "common/protocol/"],
    "common/page/": ["common/include/", "common/base/", "common/protocol/", "common/page/"],
    "operator/": ["common/", "operator/"],
    "operator/kube/": ["common/", "operator/kube/"],
    "operator/job/": ["common/include/", "common/base/", "common/protocol/", "operator/job/"],
    "runtime/": ["common/", "runtime/"],
    "runtime/include/": ["common/include/", "runtime/include/"],
    "runtime/agent/": ["common/", "runtime/agent/"],
}


def includes(source, pattern=r'"(.+)"'):
    return re.findall(rf"^#include {pattern}", (REPO / source).read_text(), re.MULTILINE)


def our_includes(source):
    roots = [*TOPS, "common/include", "runtime/include", source.rpartition("/")[0]]
    candidates = (f"{root}/{name}" for name in includes(source) for root in roots)
    return [path for path in candidates if (REPO / path).is_file()]


def edges(*folders):
    found = [(s, header) for s in SOURCES if s.startswith(folders) for header in our_includes(s)]
    assert found
    return found


def test_each_layer_includes_only_what_lies_beneath_it():
    def allowed(source):
        return tuple(ALLOWED[max(filter(source.startswith, ALLOWED), key=len)])

    assert [edge for edge in edges(*TOPS) if not edge[1].startswith(allowed(edge[0]))] == []


def test_only_parallel_and_the_bindings_include_the_agent():
    users = {
        s.split("/")[1] for s, header in edges("runtime/") if header.startswith("runtime/agent/")
    }
    assert users <= {"agent", "parallel", "python"}


@pytest.mark.parametrize("core", ["runtime/agent/coordinator/", "runtime/agent/node/"])
def test_the_agents_cores_are_pure(core):
    assert [edge for edge in edges(core) if edge[1].startswith(INPUT_AND_OUTPUT)] == []
    reading_the_clock = re.compile(r"Clock::now|deadline_after")
    sources = [source for source in SOURCES if source.startswith(core)]
    assert [s for s in sources if reading_the_clock.search((REPO / s).read_text())] == []


def test_the_job_library_uses_no_http_tls_or_yaml():
    libraries = ("cpprest", "curl", "httplib", "openssl", "yaml-cpp")
    used = {
        name for s in SOURCES if s.startswith("operator/job/") for name in includes(s, "<(.+)>")
    }
    assert "string" in used
    assert [name for name in used if name.startswith(libraries)] == []
