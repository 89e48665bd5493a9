import pytest

from pipeline.settings import Settings
from pipeline.store.outputs import Store
from tests.store.bucket import serving


@pytest.fixture
def bucket(monkeypatch, tmp_path):
    with serving(monkeypatch, tmp_path) as bucket:
        yield bucket


@pytest.fixture
def store():
    return Store(Settings())


@pytest.fixture
def remote(bucket):
    return Store(Settings(store="s3://bucket"))


@pytest.fixture(params=["store", "remote"])
def either(request):
    return request.getfixturevalue(request.param)
