"""What the chart's defaults keep from other tenants."""

import base64
import json

import pytest
from harness.operator_process import shell_job
from harness.waiting import wait_until

POLICIES = "--network-policy-from-namespace=rankwise-system"


def test_a_token_lives_only_in_a_secret_of_the_job(rig):
    space = rig.space
    with rig.operator("--lease-namespace=rankwise-system") as operator:
        jobs = [space.submit(shell_job(name, "true")) for name in ("a", "b")]
        for job in jobs:
            wait_until(job.pods)
        secrets = space.list("secrets")
        assert [s["metadata"]["ownerReferences"][0]["name"] for s in secrets] == ["a", "b"]
        tokens = {base64.b64decode(secret["data"]["token"]).decode() for secret in secrets}
        shown = json.dumps([space.list(kind) for kind in ("pods", "trainingjobs", "events")])
        assert len(tokens) == 2 and not any(token in shown + operator.log() for token in tokens)
        assert not rig.proxy.matching("GET", f"/{space.name}/secrets")
        operator.process.terminate()  # so that it gives back the Lease
        operator.process.wait()


def test_a_running_job_gets_its_policy_even_beside_a_namesake(rig):
    with rig.operator():
        job = rig.space.submit(shell_job("older", "true"))
        job.await_status(set=lambda record: record["state"] == "Created")
    rig.space.create(
        "networkpolicies", {"metadata": {"name": "older"}, "spec": {"podSelector": {}}}
    )
    with rig.operator(POLICIES):
        _, ours = wait_until(
            lambda: rig.space.list("networkpolicies"), lambda found: len(found) == 2
        )
    assert ours["spec"]["podSelector"] == {"matchLabels": {"rankwise.dev/job": "older"}}


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_metrics_are_for_those_who_may_get_them(plane, rig, scheme):
    def token_in(namespace):
        return plane.kubectl(
            "create", "token", "default", f"--namespace={namespace}"
        ).stdout.strip()

    tokens = [None, "made-up", token_in(rig.space.name), token_in("rankwise-system")]
    with rig.operator("--http-port=0") as operator:
        answers = [operator.http("/metrics", token, scheme) for token in tokens]
    assert [status for status, _ in answers] == [401, 401, 403, 200]
    assert ["rankwise_leader" in body for _, body in answers] == [False, False, False, True]


def test_a_large_set_is_in_its_service_once_it_is_whole(rig):
    with rig.operator():
        job = rig.space.submit(shell_job("large", "true", nodes=20))
        job.await_status(nodes=20)
        selector = lambda: rig.space.get("services", "large")["spec"]["selector"]  # noqa: E731
        wait_until(selector, lambda labels: labels["rankwise.dev/set"] == "0")
