"""These compile the runtime again, so only `make test-packages` runs them.

ccache turns paths under CCACHE_BASEDIR into relative ones. With the build folder inside the source
folder, as it is in the checkout, what `make build` compiled is found again.
"""

import re
import shutil

import pytest
from harness.packages import run
from harness.paths import BUILD, REPO


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    """A git repository of the working tree, with what is not committed yet."""
    folder = tmp_path_factory.mktemp("repository")
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=REPO)
    for name in filter(None, listed.split("\0")):
        if (REPO / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(REPO / name, folder / name, follow_symlinks=False)
    run("git", "init", "--initial-branch=main", cwd=folder)
    run("git", "add", ".", cwd=folder)
    run(
        "git",
        "-c",
        "user.name=Test",
        "-c",
        "user.email=test@example.com",
        "commit",
        "-m.",
        cwd=folder,
    )
    return folder


@pytest.fixture(scope="session")
def cached(tmp_path_factory):
    """CMake's flags and the variables with which a build under pytest's folder hits the cache."""
    flags = ["-DCMAKE_CXX_COMPILER_LAUNCHER=ccache", "-DCMAKE_COMPILE_WARNING_AS_ERROR=ON"]
    base = tmp_path_factory.getbasetemp()
    # pip would choose the same compiler by another name, which ccache counts as another compiler.
    compiler = re.search(
        r"^CMAKE_CXX_COMPILER:\w+=(.*)", (BUILD / "CMakeCache.txt").read_text(), re.M
    )
    return flags, {
        "CXX": compiler[1],
        "CCACHE_BASEDIR": base,
        "TMPDIR": tmp_path_factory.mktemp("tmp"),
    }
