import boto3
import pytest

from pipeline.errors import NotEnoughDataError, UnavailableError
from tests.data.reading.samples import CLEAN, EVENTS, load

pytestmark = pytest.mark.stack


def test_events_and_items_are_read_from_a_real_s3_server(compose, tmp_path, monkeypatch):
    compose.up("s3")
    for name, value in compose.environment("s3").items():
        if name.startswith("AWS_"):
            monkeypatch.setenv(name, value)
    s3 = boto3.Session().client("s3", endpoint_url=compose.url("8333"))
    s3.create_bucket(Bucket="exports")

    def upload(key, content):
        s3.put_object(Bucket="exports", Key=key, Body=content.encode())

    header, first, *rest = CLEAN.splitlines(keepends=True)
    upload("shop/day=1/a b é.csv", header + first)
    upload("shop/day=2/a.csv", "".join([header, first, *rest]))
    upload("shop/day=2/_SUCCESS", "")
    upload("shop/_temporary/a.csv", "half")
    upload("shop-items.csv", "item,kind\n7,x\n")

    for path in (
        "shop",
        "shop/",
        "shop/day=*",
        "shop/*/*.csv",
        "shop/**/*.csv",
        "shop/day=2/a.csv",
    ):
        assert load(tmp_path, f"s3://exports/{path}")[0] == EVENTS, path
    items = {"path": "s3://exports/shop-items.csv", "attributes": ["kind"]}
    assert load(tmp_path, "s3://exports/shop", items=items)[1].rows() == [("7", None, ["x"])]
    with pytest.raises(NotEnoughDataError, match="no file matches"):
        load(tmp_path, "s3://exports/shop/*.csv")
    with pytest.raises(UnavailableError, match="cannot read s3://missing/shop"):
        load(tmp_path, "s3://missing/shop")

    upload("shop/day=3/a.csv", CLEAN[:-3])
    with pytest.raises(UnavailableError, match="cut off"):
        load(tmp_path, "s3://exports/shop")
