import threading
from collections import defaultdict
from http.server import ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from tests.datasets.publisher import Handler


@pytest.fixture
def mirror(home, monkeypatch):
    """`replies[path]` lists bytes, statuses or functions, one a request; the last one repeats."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.replies, server.requests, server.closing = defaultdict(list), [], threading.Event()
        server.address = f"127.0.0.1:{server.server_port}"
        monkeypatch.setenv("SEQBENCH_MIRROR", f"http://{server.address}/")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("PIP_NO_INDEX", "1")
        monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=lambda _: None))
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()
