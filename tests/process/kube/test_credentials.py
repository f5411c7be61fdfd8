import json
import time

import pytest
from harness.kube_driver import ClientError, Driver

VERSION = "client.authentication.k8s.io/v1"


def unauthorized(handler):
    handler.reply(401, '{"message": "Unauthorized"}')


@pytest.fixture
def plugin(tmp_path):
    """Returns the user whose exec plugin, beside the kubeconfig, prints `status`."""
    script = tmp_path / "plugin"
    script.write_text('#!/bin/sh\necho "$KUBERNETES_EXEC_INFO" >>"$FOLDER/calls"\ncat "$1"\n')
    script.chmod(0o755)

    def set_answer(**status):
        answer = {"apiVersion": VERSION, "kind": "ExecCredential", "status": status}
        (tmp_path / "answer").write_text(json.dumps(answer))
        command = {"command": "./plugin", "args": [tmp_path / "answer"], "provideClusterInfo": True}
        env = [{"name": "FOLDER", "value": tmp_path}]
        return {"exec": {"apiVersion": VERSION, "env": env, **command}}

    return set_answer


def test_a_service_accounts_token_is_read_again_after_a_401(transport, server, pki, tmp_path):
    (tmp_path / "ca.crt").write_text((pki / "ca.crt").read_text())
    (tmp_path / "namespace").write_text("team")
    (tmp_path / "token").write_text("first\n")
    pod = {
        "KUBERNETES_SERVICE_HOST": "127.0.0.1",
        "KUBERNETES_SERVICE_PORT": str(server.server_port),
    }
    with Driver(variables=pod) as client:
        assert client.connect(service_account=tmp_path, transport=transport)["namespace"] == "team"
        (tmp_path / "token").write_text("second\n")
        server.script = [unauthorized]
        client.get()
        server.script = [unauthorized]
        with pytest.raises(ClientError, match="Unauthorized"):
            client.get()
    assert [request["token"] for request in server.seen] == ["first", "second", "second"]


def test_a_token_file_is_read_again_in_time_and_may_vanish(connect, tmp_path):
    (tmp_path / "token").write_text("first")
    client = connect(user={"tokenFile": "token"}, token_reload_period=0)
    (tmp_path / "token").write_text("second")
    assert client.get()["token"] == "second"
    (tmp_path / "token").unlink()
    assert client.get()["token"] == "second"


def test_a_plugin_runs_again_only_on_expiry_or_a_401(connect, server, plugin, tmp_path):
    client = connect(user=plugin(token="expired", expirationTimestamp="2001-01-01T00:00:00Z"))
    plugin(token="lasting", expirationTimestamp="9999-01-01T00:00:00+02:00")
    assert client.get()["token"] == "lasting"
    plugin(token="renewed")
    assert client.get()["token"] == "lasting"
    server.script = [unauthorized]
    assert client.get()["token"] == "renewed"
    calls = [json.loads(line) for line in (tmp_path / "calls").read_text().splitlines()]
    assert len(calls) == 3
    assert calls[0]["spec"]["cluster"]["server"].endswith(str(server.server_port))


def test_a_plugins_new_certificate_gets_new_connections(connect, server, plugin, pki):
    def as_user(name):
        certificate, key = ((pki / f"{name}.{kind}").read_text() for kind in ("crt", "key"))
        return plugin(clientCertificateData=certificate, clientKeyData=key)

    client = connect(user=as_user("alice"))
    assert client.get()["user"] == "alice"
    as_user("bob")
    server.script = [unauthorized]
    assert client.get()["user"] == "bob"


@pytest.mark.parametrize("transport", ["curl"])
@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (
            {"command": "absent-plugin", "installHint": "Get it here"},
            "(?s)absent-plugin.*Get it here",
        ),
        ({"command": "false"}, "exited with code 1"),
        ({"command": "echo"}, "its output is not JSON$"),
        ({"command": "yes"}, "larger than the limit"),
        ({"apiVersion": VERSION + "beta1"}, "did not print an ExecCredential of"),
        ({"interactiveMode": "Always"}, "needs a terminal"),
        ({"interactiveMode": "never"}, "must be Never, IfAvailable or Always"),
        ({}, "neither a token nor a certificate"),
    ],
)
def test_a_plugin_that_fails_is_explained(connect, plugin, change, expected):
    with pytest.raises(ClientError, match=expected):
        connect(user={"exec": {**plugin()["exec"], **change}})


@pytest.mark.parametrize("transport", ["curl"])
def test_an_unreadable_expiry_is_not_taken_for_none(connect, plugin):
    never = plugin(token="lasting", expirationTimestamp="0001-01-01T00:00:00Z")
    assert connect(user=never).get()["token"] == "lasting"
    with pytest.raises(ClientError, match="expirationTimestamp is not an RFC 3339 time"):
        connect(user=plugin(token="brief", expirationTimestamp="2030-01-01 00:00"))


def test_requests_keep_to_the_rate_limit(connect):
    client = connect(qps=20)
    started = time.monotonic()
    for _ in range(5):
        client.get()
    assert time.monotonic() - started >= 0.2
