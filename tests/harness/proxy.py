"""A proxy in front of a real API server that records requests and injects faults.

    with Proxy(cluster) as proxy:
        fault = proxy.fail("DELETE", "/pods/", status=500)
        ...  # run a client with KUBECONFIG=proxy.kubeconfig, inside the cluster's network
        assert fault.hits == 1 and len(proxy.matching("DELETE", "/pods/")) == 2

Methods and paths are regular expressions; a path is searched with its query. A watch has the
method WATCH, and a followed log can be cut like one. `times=None` means always, until
`fault.end()`.
"""

import contextlib
import dataclasses
import http.client
import http.server
import json
import queue
import re
import socket
import tempfile
import threading
import time
from pathlib import Path

REASONS = {403: "Forbidden", 409: "Conflict", 410: "Expired", 429: "TooManyRequests"}


@dataclasses.dataclass
class Request:
    method: str
    path: str
    body: bytes = dataclasses.field(repr=False)
    time: float
    status: int | None = None

    def matches(self, method, path):
        return bool(re.fullmatch(method, self.method) and re.search(path, self.path))

    def json(self):
        return json.loads(self.body)


@dataclasses.dataclass
class Fault:
    method: str
    path: str
    times: int | None
    act: object
    hits: int = 0

    def end(self):
        self.times = 0


class Proxy:
    def __init__(self, cluster, as_user=None):
        """Requests go on as the administrator, or under the rights of `as_user`."""
        self.requests = []
        self._cluster = cluster
        self._as_user = as_user
        self._faults = []
        self._watches = {}
        self._lock = threading.Lock()
        self._closed = threading.Event()

    def fail(self, method, path, status=500, times=1, retry_after=None, message="injected fault"):
        """Refuses without passing the request on."""
        return self._add(method, path, times, lambda h: h.refuse(status, message, retry_after))

    def drop_answer(self, method, path, times=1):
        """Passes the request on, then closes the connection instead of answering."""
        return self._add(method, path, times, lambda h: (h.forward().read(), h.hang_up()))

    def stall(self, method, path, times=1):
        """Neither passes the request on nor answers."""
        return self._add(method, path, times, lambda h: (self._closed.wait(), h.hang_up()))

    def delay(self, method, path, seconds, times=1):
        """Passes the request on late."""
        return self._add(method, path, times, lambda h: (self._closed.wait(seconds), h.relay()))

    def delay_answer(self, method, path, seconds, times=1):
        """Passes the request on at once, and answers late."""
        return self._add(method, path, times, lambda h: h.relay(lag=seconds))

    def delay_watches(self, seconds, path=""):
        """Every event of a watch that starts from now on arrives late."""
        return self._add("WATCH", path, None, lambda h: h.relay(lag=seconds))

    def cut_watches(self, path=""):
        """Breaks the open watches, and returns their number."""
        return self._tell_watches(path, "cut")

    def expire_watches(self, path=""):
        """Ends the open watches with a 410 event, so that their clients must list again."""
        return self._tell_watches(path, "expire")

    def silence_watches(self, path=""):
        """The open watches stay open and deliver nothing more, until they are cut or expired."""
        return self._tell_watches(path, "silence")

    def open_watches(self, path=""):
        with self._lock:
            return [inbox for inbox, r in self._watches.items() if r.matches(".*", path)]

    def matching(self, method, path=""):
        return [request for request in list(self.requests) if request.matches(method, path)]

    def writes(self, path=""):
        return self.matching("POST|PUT|PATCH|DELETE", path)

    def __enter__(self):
        self._folder = tempfile.TemporaryDirectory(prefix="rankwise-proxy-")
        folder = Path(self._folder.name)
        self._address, self._tls = self._cluster.admin_endpoint()
        with self._cluster.inside():
            self._server = _Server(("127.0.0.1", 0), _Handler)
            self._server.proxy = self
            threading.Thread(target=self._server.serve_forever, args=(0.1,), daemon=True).start()
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.kubeconfig = folder / "kubeconfig"
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "proxy", "cluster": {"server": self.url}}],
            "contexts": [{"name": "proxy", "context": {"cluster": "proxy"}}],
            "current-context": "proxy",
        }
        self.kubeconfig.write_text(json.dumps(config))
        return self

    def __exit__(self, *_):
        self._closed.set()
        self.cut_watches()
        self._server.shutdown()
        self._server.server_close()
        self._folder.cleanup()

    def _add(self, *fields):
        self._faults.append(fault := Fault(*fields))
        return fault

    def _action_for(self, request):
        with self._lock:
            self.requests.append(request)
            for fault in reversed(self._faults):
                active = fault.times is None or fault.hits < fault.times
                if active and request.matches(fault.method, fault.path):
                    fault.hits += 1
                    return fault.act
        return _Handler.relay

    def _tell_watches(self, path, order):
        inboxes = self.open_watches(path)
        for inbox in inboxes:
            inbox.put(order)
        return len(inboxes)


def _status(code, message):
    fields = {"code": code, "reason": REASONS.get(code, "InternalError"), "message": message}
    return {"apiVersion": "v1", "kind": "Status", "status": "Failure", **fields}


def _pump(answer, inbox):
    with contextlib.suppress(OSError, ValueError, AttributeError, http.client.HTTPException):
        while line := answer.readline():
            inbox.put((time.monotonic(), line))
    inbox.put((time.monotonic(), b""))


class _Server(http.server.ThreadingHTTPServer):
    request_queue_size = 128

    def server_bind(self):
        # HTTPServer would look its own name up, and the cluster's network has no resolver.
        self.socket.bind(self.server_address)
        self.server_port = self.socket.getsockname()[1]


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.proxy = self.server.proxy
        self.upstream = http.client.HTTPSConnection(self.proxy._address, context=self.proxy._tls)
        with contextlib.suppress(OSError, http.client.HTTPException):
            super().handle()
        if self.upstream.sock:
            with contextlib.suppress(OSError):
                self.upstream.sock.shutdown(socket.SHUT_RDWR)
        self.upstream.close()

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        method = "WATCH" if re.search(r"[?&]watch=(true|1)", self.path) else self.command
        self.record = Request(method, self.path, body, time.monotonic())
        self.proxy._action_for(self.record)(self)

    do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

    def log_message(self, *_):
        pass

    def forward(self):
        headers = {k: v for k in ("Accept", "Content-Type", "User-Agent") if (v := self.headers[k])}
        if self.proxy._as_user:
            headers["Impersonate-User"] = self.proxy._as_user
        self.upstream.request(self.command, self.path, self.record.body or None, headers)
        answer = self.upstream.getresponse()
        self.record.status = answer.status
        return answer

    def hang_up(self):
        self.close_connection = True

    def refuse(self, status, message, retry_after):
        self.record.status = status
        self._reply(status, json.dumps(_status(status, message)).encode(), retry_after)

    def relay(self, lag=0):
        answer = self.forward()
        if answer.status != 200 or not (self.record.method == "WATCH" or "follow=" in self.path):
            body, headers = answer.read(), answer.headers
            self.proxy._closed.wait(lag)
            return self._reply(answer.status, body, headers["Retry-After"], headers["Content-Type"])
        self.send_response(200)
        self.send_header("Content-Type", answer.headers["Content-Type"])
        self.send_header("Transfer-Encoding", "chunked")
        self.send_header("Connection", "close")
        self.end_headers()
        inbox = queue.SimpleQueue()
        threading.Thread(target=_pump, args=(answer, inbox), daemon=True).start()
        with self.proxy._lock:
            self.proxy._watches[inbox] = self.record
        try:
            self._stream(inbox, lag)
        finally:
            with self.proxy._lock:
                del self.proxy._watches[inbox]

    def _stream(self, inbox, lag):
        silent = False
        while (item := inbox.get()) != "cut":
            if item == "expire":
                event = {"type": "ERROR", "object": _status(410, "too old resource version")}
                self._chunk(json.dumps(event).encode() + b"\n")
                return self._chunk(b"")
            silent = silent or item == "silence"
            if not silent:
                arrived, line = item
                self.proxy._closed.wait(arrived + lag - time.monotonic())
                self._chunk(line)
                if not line:
                    return None

    def _chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def _reply(self, status, body, retry_after, content_type=None):
        self.send_response(status)
        self.send_header("Content-Type", content_type or "application/json")
        self.send_header("Content-Length", str(len(body)))
        if retry_after is not None:
            self.send_header("Retry-After", str(retry_after))
        self.end_headers()
        self.wfile.write(body)
