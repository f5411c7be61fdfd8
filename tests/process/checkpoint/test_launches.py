"""Who is let into a directory outside Kubernetes."""

import json
import shutil
import signal

import pytest
from harness.actors import Actor, Refused
from harness.s3_server import FolderPlace

CLAIM = "_rankwise/owner/0"


@pytest.fixture
def folder(tmp_path):
    return FolderPlace(tmp_path / "checkpoints")


def start_writing(place, **variables):
    actor = Actor("cpp", variables)
    actor.open(place.location)
    actor.save(1)
    return actor


def test_a_writer_on_another_machine_is_known_by_its_signs_of_life(place):
    with start_writing(place) as first, Actor("python") as second:
        original = place.read(CLAIM)
        place.write(CLAIM, json.dumps(json.loads(original) | {"process_space": "far"}).encode())
        with pytest.raises(Refused, match=r"another launch.*find_latest.*start_from"):
            second.open(place.location)

        first.process.send_signal(signal.SIGSTOP)
        second.open(place.location)
        second.save(2)
        first.process.send_signal(signal.SIGCONT)
        with pytest.raises(Refused, match="taken over"):
            first.save(3)
        assert first.find(place.location)["step"] == 2


def test_of_two_launches_that_start_together_the_first_to_save_goes_on(folder):
    with Actor("cpp") as first, Actor("cpp") as second:
        for actor in (first, second):
            actor.open(folder.location)
        second.save(1)
        with pytest.raises(Refused, match="another launch"):
            first.save(1)
        second.save(2)


def test_a_restart_holds_the_directory_before_its_first_save(folder):
    launch = {"RANK": "0", "WORLD_SIZE": "1", "TORCHELASTIC_RUN_ID": "sweep-1"}
    start_writing(folder, **launch).kill()
    with Actor("cpp", launch | {"RANKWISE_ATTEMPT": "1"}) as restarted, Actor("cpp") as other:
        restarted.open(folder.location)
        with pytest.raises(Refused, match="another launch"):
            other.open(folder.location)


def test_a_program_that_a_rank_starts_in_its_pod_does_not_replace_it(folder, monkeypatch):
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    pod = {"RANKWISE_SET": "uid/0", "RANKWISE_JOB": "team/llama"}
    with start_writing(folder, **pod) as trainer, Actor("cpp", pod) as evaluator:
        with pytest.raises(Refused, match="find_latest"):
            evaluator.open(folder.location)
        assert trainer.save(1).endswith("1/1")


def test_a_retired_member_cannot_save_whatever_its_attempt(folder, monkeypatch):
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    pod = {"RANKWISE_SET": "uid/0", "RANKWISE_JOB": "team/llama"}
    with (
        start_writing(folder, **pod, RANKWISE_ATTEMPT="5") as retired,
        start_writing(folder, **pod, RANKWISE_ATTEMPT="1", RANKWISE_TERM="2") as successor,
    ):
        with pytest.raises(Refused, match="replaced"):
            retired.save(1)
        with (
            Actor("cpp", {**pod, "RANKWISE_ATTEMPT": "6"}) as restarted,
            pytest.raises(Refused, match="term 2 have replaced those of term 0"),
        ):
            restarted.open(folder.location)
            restarted.save(1)
        assert successor.save(1).endswith("2/1")


def test_a_directory_that_is_removed_stays_removed(folder, tmp_path):
    with start_writing(folder) as trainer:
        shutil.rmtree(folder.location)
        trainer.end()
    assert list(tmp_path.iterdir()) == []
