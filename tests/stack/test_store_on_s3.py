import threading
from concurrent.futures import ThreadPoolExecutor

import boto3
import pytest

from pipeline.errors import DamagedError
from pipeline.settings import Settings
from pipeline.store.outputs import Store

pytestmark = pytest.mark.stack


def test_v7_on_a_real_s3_server_one_output_replaces_a_damaged_one(compose, monkeypatch):
    compose.up("s3")
    for name, value in compose.environment("s3").items():
        if name.startswith("AWS_"):
            monkeypatch.setenv(name, value)
    monkeypatch.setenv("AWS_ENDPOINT_URL", compose.url("8333"))
    monkeypatch.setenv("AWS_ALLOW_HTTP", "true")
    boto3.Session().client("s3").create_bucket(Bucket="outputs")
    store, content = Store(Settings(store="s3://outputs/prefix")), b"whole" * 2**22
    together = threading.Barrier(4)

    def build(draft):
        (draft.folder / "file").write_bytes(content)

    output = store.make("kind", {}, build)
    store.write(f"{output.ref}/{output.attempt}/file", b"who")
    with pytest.raises(DamagedError):
        output.path("file")

    def mend(_):
        return store.make("kind", {}, lambda draft: (build(draft), together.wait(60)))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(mend, range(4))) == [store.get(output.ref)] * 4
    assert store.get(output.ref).path("file").read_bytes() == content
