"""A webhook receiver on loopback."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

SECRET = "whsec_" + "c3VyZWNhbGwg" * 4


@contextmanager
def receiver(*statuses):
    """It answers with `statuses`, and then with 204. A redirect points at another of its own paths."""
    left, requests = list(statuses), []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            requests.append(SimpleNamespace(path=self.path, headers=dict(self.headers), body=body))
            self.send_response(left.pop(0) if left else 204)
            self.send_header("location", "/elsewhere")
            self.end_headers()

        do_GET = do_POST

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield SimpleNamespace(url=f"http://127.0.0.1:{server.server_port}/events", requests=requests)
        finally:
            server.shutdown()
