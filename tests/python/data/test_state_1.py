"""States that release 0.1.0 saved."""

import json
import runpy
from pathlib import Path

import pytest

import rankwise

FOLDER = Path(__file__).parent / "state-1"
SAVED = json.loads((FOLDER / "expected.json").read_text())


@pytest.mark.parametrize("name", SAVED)
def test_the_epoch_ends_with_the_samples_that_it_would_have_had(name):
    rankwise.set_seed(123)
    make, saved = runpy.run_path(FOLDER / "loaders.py")["LOADERS"][name], SAVED[name]
    first, second = make(), make()
    assert saved["state"]["version"] == 1
    first.load_state_dict(saved["state"])
    head = next(iter(first)).tolist()
    second.load_state_dict(json.loads(json.dumps(first.state_dict())))
    rest = [batch.tolist() for batch in second] if second.epoch == 2 else []
    assert [head, *rest] == saved["rest"]
