import pytest

from pipeline.data.reading.finding import Found
from pipeline.errors import UnavailableError
from pipeline.settings import s3_store
from tests.data.reading.samples import CLEAN
from tests.store.bucket import serving


@pytest.fixture
def export(monkeypatch, tmp_path):
    """A file on an S3 server, from which a second of silence is borne."""
    with serving(monkeypatch, tmp_path) as bucket:
        monkeypatch.setenv("AWS_READ_TIMEOUT", "1s")
        bucket.objects["/shop/a.csv"] = CLEAN.encode()
        store = s3_store("s3://shop", retry_config={"max_retries": 0})
        yield bucket, Found("s3://shop/a.csv", len(CLEAN), (0, 0), "", "a.csv", store)


@pytest.mark.parametrize("fault", [{"breaks_off": True}, {"pause": 3}])
def test_o5_a_cut_or_silent_download_does_not_blame_the_credentials(export, tmp_path, fault):
    bucket, file = export
    vars(bucket).update(fault)
    with pytest.raises(UnavailableError, match=r"cannot read s3://shop/a\.csv") as raised:
        file.local(tmp_path / "copy")
    assert "credentials" not in str(raised.value)
    assert "AWS_" not in str(raised.value)
    bucket.breaks_off, bucket.pause = False, 0
    assert file.local(tmp_path / "copy").read_bytes() == CLEAN.encode()


def test_a_refused_download_gives_the_servers_reason(export, tmp_path):
    bucket, file = export
    bucket.refuses = True
    with pytest.raises(UnavailableError, match="403 Forbidden"):
        file.local(tmp_path / "copy")
