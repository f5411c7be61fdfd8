"""The last release, taken from git and built once into the cache."""

import functools
import os
import subprocess
import sys
from pathlib import Path

from harness.paths import REPO

COMMIT = "3b93ba6"
SOURCE = Path(os.environ["RANKWISE_CACHE"], f"release-{COMMIT}")
BUILD = SOURCE / "build"


@functools.cache
def source():
    if not (SOURCE / "VERSION").exists():
        SOURCE.mkdir(exist_ok=True)
        archive = subprocess.check_output(["git", "-C", REPO, "archive", COMMIT])
        subprocess.run(["tar", "-xC", SOURCE], input=archive, check=True)
    return SOURCE


@functools.cache
def build():
    options = ["-DRANKWISE_TESTS=OFF", "-DRANKWISE_EXAMPLES=OFF", "-DRANKWISE_COMM=OFF"]
    options += ["-DCMAKE_CXX_FLAGS_RELEASE=-O0", f"-DPython_EXECUTABLE={sys.executable}"]
    # Its libraries are Debian's, and not those beside this Python.
    plain = {"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": os.environ["HOME"]}
    subprocess.run(["cmake", "--preset", "default", *options], cwd=source(), env=plain, check=True)
    targets = ["rankwise", "rankwise-operator", "rankwise_python"]
    subprocess.run(["cmake", "--build", BUILD, "--target", *targets], env=plain, check=True)
    return BUILD


def variables():
    """Under which a program gets that release's runtime and launcher."""
    path = f"{build()}/bin:{os.environ['PATH']}"
    return {"PYTHONPATH": str(BUILD / "python"), "PATH": path, "RANKWISE_BUILD_DIR": str(BUILD)}
