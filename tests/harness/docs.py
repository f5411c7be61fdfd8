"""The manual's pages and their code blocks."""

import re
import subprocess
import sys

import pytest
from harness.paths import BUILD, REPO

PAGES = [REPO / "README.md", *sorted((REPO / "docs").glob("*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def blocks(language, pattern, pages=PAGES):
    """As pytest parameters: the blocks in that language in which `pattern` is found."""
    return [
        pytest.param(match[2], id=f"{page.name}:{len(text[: match.start() + 1].splitlines())}")
        for page in pages
        for text in [page.read_text()]
        for match in FENCE.finditer(text)
        if match[1] == language and re.search(pattern, match[2])
    ]


def assert_succeeds(command, folder):
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def run_python(folder, program):
    (folder / "example.py").write_text(program)
    assert_succeeds([sys.executable, "example.py"], folder)


def run_cpp(folder, program):
    (folder / "example.cpp").write_text(program)
    layers = ["comm", "runtime", "agent", "protocol", "net", "base"]
    archives = [next(BUILD.rglob(f"librankwise_{layer}.a")) for layer in layers]
    libraries = [*archives, "-lgloo", "-lz"]
    compiler = ["c++", "-std=c++20", f"-I{REPO}/common/include", f"-I{REPO}/runtime/include"]
    assert_succeeds([*compiler, "example.cpp", *libraries, "-o", "example"], folder)
    assert_succeeds(["./example"], folder)
