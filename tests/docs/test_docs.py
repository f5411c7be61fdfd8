"""Runs the manual's whole programs, and follows its links."""

import re
import subprocess
import sys

import pytest
from harness.docs import FENCE, PAGES, blocks
from harness.paths import BUILD, REPO


def assert_succeeds(command, folder):
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("program", blocks("python", r"\A(import|from) "))
def test_a_python_program_runs(tmp_path, program):
    (tmp_path / "example.py").write_text(program)
    assert_succeeds([sys.executable, "example.py"], tmp_path)


@pytest.mark.parametrize("program", blocks("cpp", r"int main\("))
def test_a_cpp_program_runs(tmp_path, program):
    (tmp_path / "example.cpp").write_text(program)
    layers = ["comm", "runtime", "agent", "protocol", "net", "base"]
    archives = [next(BUILD.rglob(f"librankwise_{layer}.a")) for layer in layers]
    libraries = [*archives, "-lgloo", "-lz"]
    compiler = ["c++", "-std=c++20", f"-I{REPO}/common/include", f"-I{REPO}/runtime/include"]
    assert_succeeds([*compiler, "example.cpp", *libraries, "-o", "example"], tmp_path)
    assert_succeeds(["./example"], tmp_path)


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", FENCE.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", FENCE.sub("", page.read_text())):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
