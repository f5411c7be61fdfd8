"""The manual's pages and their code blocks."""

import re

import pytest
from harness.paths import REPO

PAGES = [REPO / "README.md", *sorted((REPO / "docs").glob("*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def blocks(language, pattern):
    """As pytest parameters: the blocks in that language in which `pattern` is found."""
    return [
        pytest.param(match[2], id=f"{page.name}:{len(text[: match.start() + 1].splitlines())}")
        for page in PAGES
        for text in [page.read_text()]
        for match in FENCE.finditer(text)
        if match[1] == language and re.search(pattern, match[2])
    ]
