"""boto3 and the AWS SDK for C++ against a real S3 server, with faults injected between them."""

import collections
import os

import pytest
from harness.actors import Actor, Refused
from harness.s3_proxy import S3Proxy
from harness.s3_server import KEYS, READER_KEYS, client_variables

LARGE = 20 << 20  # three parts

pytestmark = pytest.mark.parametrize("language", ["python", "cpp"])


@pytest.fixture
def proxy(s3):
    with S3Proxy(s3.port) as proxy:
        yield proxy


@pytest.fixture
def trainer(language, proxy, bucket):
    """It has saved step 1, and reaches the server through the proxy."""
    with Actor(language, client_variables(proxy.port) | {"AWS_MAX_ATTEMPTS": "3"}) as actor:
        actor.open(bucket.location, keep=1)
        actor.save(1)
        yield actor


def is_part(method, path):
    return method == "PUT" and "partNumber" in path


def test_a_large_save_goes_in_parts_and_comes_back(language, trainer, proxy, bucket, tmp_path):
    trainer.save(2, size=LARGE)
    assert sum(is_part(*request) for request in proxy.requests) == 3
    trainer.end()
    with Actor(language) as restarted:
        restarted.open(bucket.location)
        assert restarted.resume() == {"step": 2, "mark": 2}
        restarted.end()
    assert not any(name.startswith("0/1/") for name in bucket.files())
    assert list(tmp_path.glob("scratch/*/*")) == []


@pytest.mark.parametrize("fault", [(503, "SlowDown"), "drop", "lose the answer"])
def test_each_request_may_fail_once(trainer, proxy, bucket, fault):
    tries = collections.Counter()

    def first_try_fails(method, path):
        tries[method, path] += 1
        return fault if tries[method, path] == 1 else None

    proxy.fault = first_try_fails
    trainer.save(1, mark=2, size=LARGE)  # the same step, so that it makes a new claim too
    assert trainer.resume() == {"step": 1, "mark": 2}


def test_a_store_that_vanishes_in_mid_upload_is_named(trainer, proxy, bucket):
    proxy.fault = lambda *_: "drop" if sum(is_part(*r) for r in proxy.requests) > 1 else None
    with pytest.raises(Refused, match=r"cannot write s3://.*weights.rank-0.safetensors in 3 tries"):
        trainer.save(2, size=LARGE)
    proxy.fault = lambda *_: None
    assert trainer.find(bucket.location) == {"step": 1, "mark": 1}
    assert bucket.unfinished_uploads()

    trainer.save(3)
    assert bucket.unfinished_uploads() == []
    assert {name.split("/")[1] for name in bucket.files() if name[0].isdigit()} == {"3"}


def test_a_refusal_in_mid_upload_is_not_tried_again(trainer, proxy, bucket):
    proxy.fault = lambda *request: (403, "QuotaExceeded") if is_part(*request) else None
    with pytest.raises(Refused, match=r"safetensors: QuotaExceeded"):
        trainer.save(2, size=LARGE)
    assert bucket.unfinished_uploads() == []
    assert trainer.resume() == {"step": 1, "mark": 1}


def test_a_store_that_fails_is_not_taken_for_damage_or_for_empty(trainer, proxy, bucket):
    trainer.save(2, pin=True)
    for failing in ("list-type", "2/_rankwise/manifest.json", "2/_rankwise/weights"):
        proxy.fault = lambda _, path, failing=failing: (
            (403, "AccessDenied") if failing in path else None
        )
        with pytest.raises(Refused, match=r"cannot (list|examine|read) s3://"):
            trainer.find(bucket.location)


def test_a_reader_needs_no_right_to_write(language, trainer, s3, bucket):
    with Actor(language, client_variables(s3.port, READER_KEYS)) as reader:
        assert reader.find(bucket.location) == {"step": 1, "mark": 1}
        with pytest.raises(Refused, match="AccessDenied"):
            reader.open(f"{bucket.location}-other")


@pytest.mark.parametrize(
    ("keys", "location", "cause"),
    [
        (KEYS | {"secretKey": "wrong"}, "s3://tests/run", "SignatureDoesNotMatch"),
        (KEYS | {"accessKey": "nobody"}, "s3://tests/run", "InvalidAccessKeyId"),
        ({"accessKey": "", "secretKey": ""}, "s3://tests/run", "credentials"),
        (KEYS, "s3://no-such-bucket/run", "NoSuchBucket"),
    ],
)
def test_what_is_refused_is_named(
    language, s3, bucket, tmp_path, monkeypatch, keys, location, cause
):
    monkeypatch.chdir(tmp_path)
    with Actor(language, client_variables(s3.port, keys)) as actor:
        for call in (actor.open, actor.find):
            with pytest.raises(Refused, match=cause):
                call(location)
    assert os.listdir(tmp_path) == ["scratch"]


def test_credentials_come_from_a_profile(language, bucket, tmp_path, monkeypatch):
    profile = tmp_path / "credentials"
    profile.write_text(
        f"[team]\naws_access_key_id={KEYS['accessKey']}\naws_secret_access_key={KEYS['secretKey']}\n"
    )
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    with Actor(
        language, {"AWS_SHARED_CREDENTIALS_FILE": str(profile), "AWS_PROFILE": "team"}
    ) as actor:
        actor.open(bucket.location)
        actor.save(1)
        assert actor.find(bucket.location) == {"step": 1, "mark": 1}
