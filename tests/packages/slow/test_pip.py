import importlib.util
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest
from harness.packages import TRAINED, VERSION, attempt, copy_consumer, run

pytestmark = pytest.mark.timeout(1800)

# This environment's build tools stand in for those that pip would download.
OFFLINE = ["--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir", "-Cbuild-dir=build"]


@pytest.fixture
def pip(cached, environment):
    flags, variables = cached
    tools = {"PYTHONPATH": sysconfig.get_path("purelib"), "CMAKE_ARGS": " ".join(flags)}
    command = [environment / "bin/python", "-m", "pip"]
    return lambda *arguments: run(*command, *arguments, *OFFLINE, **tools, **variables)


@pytest.fixture
def environment(tmp_path):
    """A virtual environment with the two dependencies and no torch."""
    folder = tmp_path / "venv"
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    (packages,) = folder.glob("lib/python*/site-packages")
    for name in ("cloudpickle", "numpy"):
        (packages / name).symlink_to(Path(importlib.util.find_spec(name).origin).parent)
    return folder


def assert_trains(environment, folder):
    project = copy_consumer(folder / "project")
    python, command = environment / "bin/python", environment / "bin/rankwise"
    options = {"cwd": project, "PATH": "/usr/bin:/bin"}
    assert run(python, "-c", "import rankwise; print(rankwise.__file__)", **options).startswith(
        str(environment)
    )
    assert VERSION in run(command, "--version", **options)
    assert run(python, "train.py", "tokens.bin", 2, **options) == TRAINED
    for launcher in ([command], [python, "-m", "rankwise"]):
        assert (
            run(*launcher, "run", "--nproc-per-node=2", "train.py", "tokens.bin", **options)
            == TRAINED
        )


def test_a_wheel_built_from_the_sdist(repository, pip, environment, tmp_path):
    build_sdist = f"import scikit_build_core.build as b; b.build_sdist({str(tmp_path)!r})"
    run(sys.executable, "-c", build_sdist, cwd=repository)
    pip("wheel", tmp_path / f"rankwise-{VERSION}.tar.gz", "--wheel-dir", tmp_path)
    (wheel,) = tmp_path.glob(f"rankwise-{VERSION}-*.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    assert {"rankwise/_core.pyi", "rankwise/py.typed", "rankwise/bin/rankwise"} <= names
    assert {name.split("/")[0] for name in names} == {"rankwise", f"rankwise-{VERSION}.dist-info"}

    pip("install", wheel)
    assert_trains(environment, tmp_path)

    (tmp_path / "typed.py").write_text(
        "import rankwise\nrank: str = rankwise.ProcessState().rank\n"
    )
    checked = attempt(
        "mypy", "--python-executable", environment / "bin/python", "typed.py", cwd=tmp_path
    )
    assert 'expression has type "int", variable has type "str"' in checked.stdout


def test_pip_install_from_git(repository, pip, environment, tmp_path):
    pip("install", f"git+file://{repository}")
    assert_trains(environment, tmp_path)


def test_pip_stops_at_once_with_the_command_for_what_is_missing(repository, pip):
    hidden = "-Ccmake.define.CMAKE_DISABLE_FIND_PACKAGE_nlohmann_json=ON"
    with pytest.raises(AssertionError, match="apt-get install -y nlohmann-json3-dev\n") as failure:
        pip("install", f"git+file://{repository}", hidden)
    assert "Building CXX" not in str(failure.value)
