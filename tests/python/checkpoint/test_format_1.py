"""Users hold directories like format-1/checkpoints: never change it to make a test pass."""

import json
import sys
from pathlib import Path

import pytest
from harness.ranks import Ranks
from harness.s3_server import FolderPlace

SAMPLE = Path(__file__).with_name("format-1")


@pytest.mark.parametrize("count", [2, 3])
def test_a_job_goes_on_as_it_would_have_with_the_release_that_saved(tmp_path, place, count):
    released = FolderPlace(SAMPLE / "checkpoints")
    for name in released.files():
        place.write(name, released.read(name))
    with Ranks(
        [sys.executable, SAMPLE / "train.py", place.location, "4"], tmp_path, count
    ) as ranks:
        printed = ranks.wait().outputs()[0].splitlines()[-1]
    assert json.loads(printed) == json.loads((SAMPLE / f"expected-{count}.json").read_text())
    assert all(place.read(name) == released.read(name) for name in released.files())
    assert json.loads(place.read("2/9/_rankwise/manifest.json"))["format"] == 2
