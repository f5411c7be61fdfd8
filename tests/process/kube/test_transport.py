"""One suite for both HTTP back ends."""

import contextlib
import json
import select
import socket
import socketserver
import threading
import time

import pytest
from harness.kube_driver import ClientError


def test_each_verb_arrives_as_it_was_sent(connect, server):
    client = connect(cluster={"server": f"https://127.0.0.1:{server.server_port}/prefix/"})
    large = {"text": "é" * 300_000}
    created = client.create(ns="a", object=large)
    assert (created["method"], created["path"]) == (
        "POST",
        "/prefix/api/v1/namespaces/a/configmaps",
    )
    assert json.loads(created["body"]) == large
    assert client.patch(name="x", object={})["type"] == "application/merge-patch+json"
    assert client.replace(name="x", object={})["method"] == "PUT"
    assert json.loads(client.remove(name="x", uid="1")["body"])["preconditions"] == {"uid": "1"}
    got = client.get(name="a b?c")
    assert (got["method"], got["body"]) == ("GET", "")
    assert got["path"] == "/prefix/api/v1/configmaps/a%20b%3Fc"


def test_connections_are_kept_alive_and_replaced_when_closed(connect, server):
    client = connect()
    assert len({client.get()["port"] for _ in range(40)}) < 10
    server.script = [lambda h: (h.reply(200, "{}"), setattr(h, "close_connection", True))]
    client.get()
    assert client.get()["method"] == "GET"


def test_the_authority_replaces_the_systems_roots(connect, server, pki):
    system = {"SSL_CERT_FILE": str(pki / "ca.crt")}
    client = connect(cluster={"certificate-authority": pki / "other-ca.crt"}, variables=system)
    with pytest.raises(ClientError, match=r"TransportError.*certificate was refused.*self-signed"):
        client.get()
    with pytest.raises(ClientError, match="certificate was refused"):
        connect(cluster={"certificate-authority": None}).get()
    assert not server.seen


def test_the_servers_name_is_verified(connect, server):
    by_name = {"server": f"https://localhost:{server.server_port}"}
    for wrong in (by_name, {"tls-server-name": "other.test"}):
        with pytest.raises(ClientError, match=r"certificate was refused.*name"):
            connect(cluster=wrong).get()
    assert not server.seen
    assert connect(cluster={**by_name, "tls-server-name": "api.test"}).get()
    insecure = {"certificate-authority": None, "insecure-skip-tls-verify": True}
    assert connect(cluster={**by_name, **insecure}).get()


def test_a_client_certificate_is_presented_and_a_wrong_key_named(connect, pki):
    user = {"client-certificate": pki / "alice.crt", "client-key": pki / "alice.key", "as": "eve"}
    seen = connect(user=user).get()
    assert (seen["user"], seen["as"]) == ("alice", "eve")
    with pytest.raises(ClientError, match="key"):
        connect(user={**user, "client-key": pki / "bob.key"}).get()


def test_a_certificate_that_openssl_refuses_is_not_left_out_in_silence(connect, pki):
    user = {"client-certificate": pki / "weak.crt", "client-key": pki / "weak.key"}
    with pytest.raises(ClientError, match="key too small"):
        connect(user=user).get()


def test_a_redirect_is_not_followed(connect, server):
    server.script = [lambda h: h.reply(302, Location="/elsewhere")]
    with pytest.raises(ClientError, match="ApiError: HTTP 302"):
        connect(user={"token": "secret"}).get()
    assert len(server.seen) == 1


def test_a_closed_port_is_a_transport_error(connect):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"https://127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(ClientError, match=f"TransportError: no answer from {url}"):
            connect(cluster={"server": url}).get()


def test_events_may_span_and_share_chunks(connect, server):
    events = '{"type":"ADDED","object":{}}\n{"type":"BOOKMARK","object":{}}\n' * 2
    server.script = [lambda h: h.stream([events[:5], events[5:90], *events[90:]])]
    assert connect().watch() == ["ADDED", "BOOKMARK"] * 2
    assert "allowWatchBookmarks=true" in server.seen[0]["path"]


@pytest.mark.parametrize(
    ("chunk", "then", "expected"),
    [
        ('{"type":"ADDED","object":{}}\n', "break", "TransportError"),
        ('{"type":"ADD', "end", "TransportError.*middle of an event"),
        ("<html>\n", "end", "TransportError.*not valid JSON"),
        ('{"type":"ERROR","object":{"code":410,"message":"old"}}\n', "silence", "ApiError: old"),
    ],
)
def test_a_watch_that_ends_badly_throws(connect, server, chunk, then, expected):
    server.script = [lambda h: h.stream([chunk], then)]
    client = connect()
    with pytest.raises(ClientError, match=expected):
        client.watch()
    assert client.get()


def test_silence_times_out_but_a_slow_stream_does_not(connect, server):
    def trickle():
        for piece in ["[", *["1,"] * 25, "1]"]:
            time.sleep(0.1)
            yield piece

    server.script = [lambda h: h.stream(trickle()), lambda h: h.stream(["\n"], "silence")]
    client = connect(timeout=2)
    assert client.get() == [1] * 26
    with pytest.raises(ClientError, match="timed out"):
        client.watch(timeout=1)


def test_a_stop_or_a_throwing_handler_closes_the_connection(connect, server):
    client = connect()
    server.script = [lambda h: h.stream(["throw\n"], "silence")]
    with pytest.raises(ClientError, match="the handler threw"):
        client.lines()
    assert server.hung_up.wait(30)
    server.script = [lambda h: h.await_hang_up()] * 2
    for delay in (0, 200):
        with pytest.raises(ClientError, match="Stopped"):
            client.get(stop_after_ms=delay)


def test_answers_are_bounded(connect, server):
    client = connect()
    server.script = [
        lambda h: h.stream(["x" * 2**20] * 40),
        lambda h: h.reply(502, "y" * 2**20),
        lambda h: h.stream(["z" * 2**20, "z\nend"]),
    ]
    with pytest.raises(ClientError, match="larger than 16 MiB"):
        client.get()
    with pytest.raises(ClientError, match=r"HTTP 502 y{200}$"):
        client.get()
    assert [len(line) for line in client.lines()] == [2**20, 1, 3]


def test_retry_after_is_waited_out_a_bounded_number_of_times(connect, server):
    client = connect(retries=1)
    server.script = [lambda h: h.reply(429, '{"message": "busy"}', retry_after=1)] * 2
    started = time.monotonic()
    with pytest.raises(ClientError, match="ApiError: busy"):
        client.create(object={})
    assert time.monotonic() - started >= 1
    server.script = [lambda h: h.reply(503, Retry_After=600), lambda h: h.reply(500)]
    for code in (503, 500):
        with pytest.raises(ClientError, match=f"HTTP {code}"):
            client.get()
    assert len(server.seen) == 4


class Tunnel(socketserver.StreamRequestHandler):
    def handle(self):
        self.server.heads.append(b"".join(iter(self.rfile.readline, b"\r\n")).decode())
        with socket.create_connection(self.server.target) as far, contextlib.suppress(OSError):
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {far: self.request, self.request: far}
            while data := (ready := select.select(other, [], [])[0][0]).recv(65536):
                other[ready].sendall(data)


def test_https_proxy_is_tunnelled_through(connect, server):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as proxy:
        proxy.heads, proxy.target, proxy.daemon_threads = [], server.server_address, True
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        variables = {"HTTPS_PROXY": f"me:pw@127.0.0.1:{proxy.server_address[1]}"}
        assert connect(variables=variables).get() and not proxy.heads
        assert connect(cluster={"server": "https://api.test:6443"}, variables=variables).get()
        proxy.shutdown()
    assert proxy.heads[0].startswith("CONNECT api.test:6443 ")
    assert "Basic bWU6cHc=" in proxy.heads[0]
