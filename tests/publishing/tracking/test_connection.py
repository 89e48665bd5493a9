import threading
import traceback
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import requests
from sqlalchemy.exc import OperationalError

from pipeline.errors import SeqbenchError, UnavailableError
from pipeline.publishing.tracking.connection import connect, mirror
from pipeline.settings import read_settings


@pytest.mark.filterwarnings("error::sqlalchemy.exc.SADeprecationWarning")
def test_a_new_sqlite_database_may_have_options_in_its_address(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/new/mlflow.db?timeout=30")
    tracker = connect(read_settings())
    assert tracker.client.get_experiment(tracker.experiment_id("shop")).name == "shop"
    assert [path.name for path in (tmp_path / "new").iterdir()] == ["mlflow.db"]


class Answers(BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests += 1
        status, body = self.server.answer
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body.encode())

    do_PUT = do_GET  # noqa: N815

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Answers) as server:
        server.requests, server.address = 0, f"http://me:hunter2@127.0.0.1:{server.server_port}"
        monkeypatch.setenv("MLFLOW_TRACKING_URI", server.address)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    "answer",
    [
        (401, "You are not authenticated, me:hunter2."),
        (401, '{"error_code": "UNAUTHENTICATED", "message": "no"}'),
        (401, '{"message": "Unauthorized"}'),
        (403, "Invalid Host header"),
        (403, '{"error_code": "PERMISSION_DENIED", "message": "no"}'),
    ],
)
def test_o6_a_refusal_fails_at_once_by_name_and_with_no_secret(server, answer):
    server.answer = answer
    with pytest.raises(SeqbenchError, match=f"{answer[0]}.*MLFLOW_TRACKING_PASSWORD") as raised:
        mirror(read_settings(), lambda tracker: tracker.experiment_id("shop"))
    assert server.requests == 1
    assert "hunter2" not in "".join(traceback.format_exception(raised.value))


def test_o6_so_does_a_refused_artifact(server):
    server.answer = 403, "no"
    address = f"{server.address}/api/2.0/mlflow-artifacts/artifacts/1/file"
    with pytest.raises(SeqbenchError, match="403 Forbidden"):
        mirror(read_settings(), lambda _: requests.put(address, timeout=30).raise_for_status())
    assert server.requests == 1


def test_o6_so_does_a_databases_wrong_password(mlflow_client):
    def refused(_):
        raise OperationalError(None, None, Exception("password authentication failed for user"))

    with pytest.raises(SeqbenchError, match="wrong login"):
        mirror(read_settings(), refused)


def test_another_fault_of_a_server_is_worth_a_retry(server):
    server.answer = 400, '{"error_code": "BAD_REQUEST", "message": "Forbidden name"}'
    with pytest.raises(UnavailableError, match="BAD_REQUEST"):
        mirror(read_settings(), lambda tracker: tracker.experiment_id("shop"))
