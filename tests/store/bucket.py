"""Enough of S3 on loopback to be slow, to break off, and to show who asked."""

import hashlib
import os
import threading
import time
from contextlib import contextmanager, suppress
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_PIECES = 10


class Bucket(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Requests)
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.objects, self.signatures, self.lock = {}, [], threading.Lock()
        self.pause = 0  # Seconds before each tenth of a body, in either direction.
        self.breaks_off = self.refuses = False


@contextmanager
def serving(monkeypatch, folder):
    """With none of the developer's AWS settings, and no address but the bucket's."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    with Bucket() as bucket:
        for name, value in {
            "AWS_ENDPOINT_URL": bucket.address,
            "AWS_METADATA_ENDPOINT": bucket.address,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ALLOW_HTTP": "true",
            "AWS_ACCESS_KEY_ID": "from-environment",
            "AWS_SECRET_ACCESS_KEY": "secret",
            "AWS_CONFIG_FILE": folder / "config",
            "AWS_SHARED_CREDENTIALS_FILE": folder / "credentials",
        }.items():
            monkeypatch.setenv(name, str(value))
        threading.Thread(target=bucket.serve_forever, args=[0.01]).start()
        try:
            yield bucket
        finally:
            bucket.shutdown()


def _tag(content):
    return f'"{hashlib.sha256(content).hexdigest()}"'


class _Requests(BaseHTTPRequestHandler):
    def do_GET(self):
        bucket = self.server
        bucket.signatures.append(self.headers["Authorization"])
        content = bucket.objects.get(self.path)
        if bucket.refuses or content is None:
            self._answer(403 if bucket.refuses else 404)
            return
        self._answer(200, content, len(content))
        step = len(content) // _PIECES + 1
        with suppress(ConnectionError):
            for start in range(0, len(content) // (2 if bucket.breaks_off else 1), step):
                time.sleep(bucket.pause)
                self.wfile.write(content[start : start + step])

    def do_PUT(self):
        bucket = self.server
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        time.sleep(bucket.pause * _PIECES)
        with bucket.lock:
            held, wanted = bucket.objects.get(self.path), self.headers["If-Match"]
            if (self.headers["If-None-Match"] and held is not None) or (
                wanted and (held is None or wanted != _tag(held))
            ):
                self._answer(412)
                return
            bucket.objects[self.path] = content
        self._answer(200, content)

    def _answer(self, status, content=b"", length=0):
        self.send_response(status)
        self.send_header("Content-Length", str(length))
        self.send_header("ETag", _tag(content))
        self.send_header("Last-Modified", formatdate(usegmt=True))
        self.send_header("Connection", "close")
        self.end_headers()

    def log_message(self, *_):
        pass
