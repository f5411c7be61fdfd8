"""Runs the manual's whole programs, and follows its links."""

import re

import pytest
from harness.docs import FENCE, PAGES, blocks, run_cpp, run_python


@pytest.mark.parametrize("program", blocks("python", r"\A(import|from) "))
def test_a_python_program_runs(tmp_path, program):
    run_python(tmp_path, program)


@pytest.mark.parametrize("program", blocks("cpp", r"int main\("))
def test_a_cpp_program_runs(tmp_path, program):
    run_cpp(tmp_path, program)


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
