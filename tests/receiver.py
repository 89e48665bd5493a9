"""A service on loopback that Apprise can post to."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

TOKEN = "hook-s3cr3t"


class Receiver(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"json://127.0.0.1:{self.server_port}/{TOKEN}"
        self.messages, self.is_down = [], False

    def about(self, benchmark):
        """Each message as its title and its body."""
        return [
            (one["title"], one["message"])
            for one in self.messages
            if one["title"].startswith(f"{benchmark}: ")
        ]

    def take(self):
        """The messages about `shop` since the last call."""
        found, self.messages = self.about("shop"), []
        return found


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not self.server.is_down:
            self.server.messages.append(message)
        self.send_response(503 if self.server.is_down else 200)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def receiving():
    with Receiver() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture
def receiver(home, monkeypatch):
    with receiving() as server:
        monkeypatch.setenv("SEQBENCH_NOTIFY", server.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
