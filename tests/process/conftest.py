import pytest
from harness.launches import Launches


@pytest.fixture
def launches(tmp_path):
    with Launches(tmp_path) as started:
        yield started
