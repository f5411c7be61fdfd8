"""Passes requests on to a real S3 server, except those that a test wants to fail."""

import contextlib
import http.client
import http.server
import threading

ERROR = "<Error><Code>{}</Code><Message>injected</Message></Error>"


class S3Proxy:
    """`fault(method, path)` gives None, a (status, code), "drop", or "lose the answer"."""

    def __init__(self, server_port):
        self.fault = lambda method, path: None
        self.requests = []
        proxy = self

        class Handler(http.server.BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def relay(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                proxy.requests.append((self.command, self.path))
                fault = proxy.fault(self.command, self.path)
                if isinstance(fault, tuple):
                    text = ERROR.format(fault[1]).encode()
                    return self.answer(fault[0], [("Content-Length", len(text))], text)
                if fault != "drop":
                    with contextlib.closing(
                        http.client.HTTPConnection("127.0.0.1", server_port)
                    ) as real:
                        real.request(self.command, self.path, body, dict(self.headers))
                        reply = real.getresponse()
                        content = reply.read()
                if fault:
                    self.close_connection = True
                    return None
                headers = dict(reply.getheaders())
                if headers.pop("Transfer-Encoding", None):
                    headers["Content-Length"] = len(content)
                return self.answer(reply.status, headers.items(), content)

            def answer(self, status, headers, content):
                self.send_response_only(status)
                for name, value in headers:
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(b"" if self.command == "HEAD" else content)

            def log_message(self, *_arguments):
                pass

            do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

        self._server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.port = self._server.server_port

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_error):
        self._server.shutdown()
        self._server.server_close()
