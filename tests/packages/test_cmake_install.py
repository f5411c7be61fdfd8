import os

import pytest
from harness.packages import TRAINED, VERSION, attempt, copy_consumer, run
from harness.paths import BUILD, REPO


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An installation that was moved afterwards, as one in an archive or an image is."""
    folder = tmp_path_factory.mktemp("install")
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def configure(project, prefix, *flags):
    return attempt(
        "cmake", "-B", "out", "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}", *flags, cwd=project
    )


def test_what_is_installed(prefix):
    assert {path.name for path in prefix.iterdir()} - {"lib64", "lib"} == {"bin", "include"}
    programs = {"kubectl-rankwise", "rankwise", "rankwise-operator"}
    installed = {path.name for path in (prefix / "bin").iterdir()}
    assert installed == {*programs, "kubectl_complete-rankwise"}
    for program in programs:
        assert VERSION in run(prefix / "bin" / program, "--version")
    for script in prefix.rglob("*.cmake"):
        assert str(REPO) not in script.read_text()
        assert "/usr/lib/" not in script.read_text()


def test_a_separate_project_saves_to_a_bucket(prefix, tmp_path, bucket):
    project = copy_consumer(tmp_path / "project")
    aws = f"-DRANKWISE_AWS_PREFIX={os.environ['RANKWISE_AWS_PREFIX']}"
    result = configure(project, prefix, aws, "-DWANTED_COMPONENTS=s3")
    assert result.returncode == 0, result.stderr
    run("cmake", "--build", "out", "--target", "save", cwd=project)
    assert run("out/save", bucket.location, cwd=project) == "saved step 7\n"
    assert "0/7/_rankwise/manifest.json" in bucket.files()


def test_a_separate_project_trains(prefix, tmp_path):
    project = copy_consumer(tmp_path / "project")
    result = configure(project, prefix, f"-DWANTED_VERSION={VERSION}", "-DWANTED_COMPONENTS=comm")
    assert result.returncode == 0, result.stderr
    run("cmake", "--build", "out", cwd=project)
    assert "libgloo" in run("ldd", project / "out/train")
    assert run("out/train", "tokens.bin", cwd=project) == TRAINED

    # The same build folder saves detecting the compiler again.
    without_gloo = configure(project, prefix, "-DRANKWISE_GLOO_LIBRARY=OFF")
    assert "The component comm is not available" in without_gloo.stderr
    assert configure(project, prefix, "-DWANTED_COMPONENTS=runtime").returncode == 0
    assert "compatible with requested version" in " ".join(
        configure(project, prefix, "-DWANTED_VERSION=99").stderr.split()
    )
