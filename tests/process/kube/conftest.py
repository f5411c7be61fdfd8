"""A TLS server on loopback that answers as a test tells it to, and a client for each transport."""

import contextlib
import http.server
import json
import ssl
import subprocess
import threading

import pytest
from harness.kube_driver import TRANSPORTS, Driver


@pytest.fixture(scope="session")
def pki(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pki")

    def issue(name, *flags, key="ec -pkeyopt ec_paramgen_curve:P-256"):
        command = f"openssl req -x509 -newkey {key} -noenc -days 2"
        files = ["-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.crt"]
        subprocess.run(
            [*command.split(), *files, *flags], cwd=folder, check=True, capture_output=True
        )

    signed = ["-CA", "ca.crt", "-CAkey", "ca.key"]
    issue("ca")
    issue("other-ca")
    issue("server", *signed, "-addext", "subjectAltName=IP:127.0.0.1,DNS:api.test")
    issue("alice", *signed)
    issue("bob", *signed)
    issue("weak", *signed, key="rsa:512")
    return folder


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(OSError):
            super().handle()

    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        certificate = self.connection.getpeercert()
        seen = {
            "method": self.command,
            "path": self.path,
            "body": self.body,
            "type": self.headers["Content-Type"],
            "token": (self.headers["Authorization"] or "").removeprefix("Bearer "),
            "user": certificate and certificate["subject"][0][0][1],
            "as": self.headers["Impersonate-User"],
            "port": self.client_address[1],
        }
        self.server.seen.append(seen)
        if self.server.script:
            self.server.script.pop(0)(self)
        else:
            self.reply(200, json.dumps(seen))

    do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

    def reply(self, status, body="", **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body.encode()), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body.encode())

    def stream(self, chunks, then="end"):
        """`then` is "end", "break" or "silence"."""
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for chunk in chunks:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk.encode()), chunk.encode()))
        if then == "end":
            self.wfile.write(b"0\r\n\r\n")
        elif then == "silence":
            self.await_hang_up()
        self.close_connection = then != "end"

    def await_hang_up(self):
        with contextlib.suppress(OSError):
            self.rfile.read(1)
        self.server.hung_up.set()
        self.close_connection = True

    def log_message(self, *_):
        pass


@pytest.fixture
def server(pki):
    """Echoes each request, unless `script` holds a function to answer it."""
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=pki / "ca.crt")
    tls.load_cert_chain(pki / "server.crt", pki / "server.key")
    tls.verify_mode = ssl.CERT_OPTIONAL
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = tls.wrap_socket(
            server.socket, server_side=True, do_handshake_on_connect=False
        )
        server.seen, server.script, server.hung_up = [], [], threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(params=TRANSPORTS)
def transport(request):
    return request.param


@pytest.fixture
def connect(transport, server, pki, tmp_path):
    """Returns a client of `server`. `cluster` and `user` are merged into its kubeconfig."""

    def connect(cluster=None, user=None, variables=None, **options):
        url = f"https://127.0.0.1:{server.server_port}"
        cluster = {"server": url, "certificate-authority": pki / "ca.crt", **(cluster or {})}
        config = {
            "clusters": [{"name": "c", "cluster": cluster}],
            "users": [{"name": "u", "user": user or {}}],
            "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
            "current-context": "x",
        }
        (tmp_path / "config").write_text(json.dumps(config, default=str))
        client = drivers.enter_context(Driver(variables=variables))
        client.connect(kubeconfig=tmp_path / "config", transport=transport, **options)
        return client

    with contextlib.ExitStack() as drivers:
        yield connect
