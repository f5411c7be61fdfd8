"""Mistakes in a script that must not cost trained work."""

import pytest

import rankwise


class Broken:
    def state_dict(self):
        return {}

    def load_state_dict(self, state):
        raise KeyError("another model")


def saved_at(folder, step):
    checkpoints = rankwise.Checkpoints(folder)
    checkpoints.track(Broken(), "model")
    with checkpoints.save(step):
        pass


def test_a_caught_failure_to_resume_does_not_let_a_save_overtake(tmp_path):
    saved_at(tmp_path, 50)
    checkpoints = rankwise.Checkpoints(tmp_path)
    checkpoints.track(Broken(), "model")
    with pytest.raises(KeyError):
        checkpoints.resume()
    with pytest.raises(rankwise.Error, match="resume failed"), checkpoints.save(0):
        pass
    assert rankwise.Checkpoints.find_latest(tmp_path).step == 50


def test_a_fine_tune_that_counts_from_zero_saves_when_interrupted(tmp_path):
    saved_at(tmp_path / "base", 100)
    checkpoints = rankwise.Checkpoints(tmp_path / "tuned", start_from=tmp_path / "base")
    checkpoints.resume()
    try:
        raise KeyboardInterrupt
    except KeyboardInterrupt:
        with pytest.raises(rankwise.Error, match="being handled"), checkpoints.save(0):
            pass
        with checkpoints.save(35):
            pass
    assert rankwise.Checkpoints.find_latest(tmp_path / "tuned").step == 35


def test_a_save_that_is_never_entered_says_so(tmp_path, capfd):
    checkpoints = rankwise.Checkpoints(tmp_path)
    checkpoints.save(1)
    assert "save(1) saved nothing" in capfd.readouterr().err
    with pytest.raises(rankwise.ConfigError, match="saved nothing"):
        checkpoints.save(2)


def test_a_state_over_its_limit_is_refused_and_the_last_checkpoint_stays(tmp_path):
    class Wordy(Broken):
        text = ""

        def state_dict(self):
            return {"text": self.text}

    checkpoints, wordy = rankwise.Checkpoints(tmp_path), Wordy()
    checkpoints.track(wordy, "wordy")
    with checkpoints.save(1):
        pass
    wordy.text = "x" * (256 << 20)
    with pytest.raises(rankwise.ConfigError, match="limit is 256 MiB"), checkpoints.save(2):
        pass
    assert rankwise.Checkpoints.find_latest(tmp_path).step == 1
