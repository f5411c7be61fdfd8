import os

import pytest
from harness.gpu import gpu_count
from harness.s3_server import FolderPlace, S3Server

# Hugging Face's libraries would otherwise ask their hub about local data.
os.environ["HF_HUB_OFFLINE"] = "1"


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs an NVIDIA GPU, and is skipped without one")
    config.addinivalue_line("markers", "long: left to make test-long, which keeps make test short")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and gpu_count() == 0:
        pytest.skip("needs an NVIDIA GPU, and the driver finds none")
    if item.get_closest_marker("long") and not os.environ.get("RANKWISE_TEST_LONG"):
        pytest.skip("slow: see make test-long")


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    with S3Server(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def bucket(s3, tmp_path, monkeypatch):
    """An empty prefix, with the variables that this process and its children need to reach it."""
    (scratch := tmp_path / "scratch").mkdir()
    for name, value in (s3.variables | {"TMPDIR": str(scratch)}).items():
        monkeypatch.setenv(name, value)
    return s3.new_place()


@pytest.fixture(params=["folder", "bucket"])
def place(request, tmp_path):
    if request.param == "bucket":
        return request.getfixturevalue("bucket")
    return FolderPlace(tmp_path / "checkpoints")
