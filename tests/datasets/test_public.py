"""Each public dataset's reader, on made-up rows in its publisher's layout."""

import gzip
from codecs import BOM_UTF8
from dataclasses import replace
from datetime import UTC, datetime
from hashlib import sha256

import pytest

from pipeline.api.audits import audit
from pipeline.datasets import gowalla, gowalla_caser
from pipeline.datasets.amazon_beauty import AmazonBeauty
from pipeline.datasets.foursquare import CSV_HEADER
from pipeline.datasets.tmall import HEADER
from pipeline.datasets.yelp import Yelp
from pipeline.errors import SeqbenchError
from tests.datasets.publisher import zipped
from tests.datasets.reading import UNFILTERED, declared, put, split_of, split_rows

pytestmark = pytest.mark.usefixtures("mirror")

GOWALLA = (
    "7\t2010-03-03T10:00:00Z\t1.5\t-2.5\t40\n"
    "7\t2010-03-02T10:00:00Z\t1.5\t-2.5\t041\n"
    "7\t2010-03-01T23:59:59Z\t1.5\t-2.5\t40\n"
)
CHECK_INS = [
    ["5", "v1", "c2", "Bar", "1.5", "2.5", "540", "Wed Apr 04 01:00:00 +0000 2012"],
    ["5", "v2", "c3", "Café, Tea", "1.5", "2.5", "540", "Tue Apr 03 20:00:00 +0000 2012"],
    ["6", "v1", "c9", "Pub", "1.5", "2.5", "540", "Tue Apr 03 19:00:00 +0000 2012"],
]
TSMC = "".join("\t".join(row) + "\r\n" for row in CHECK_INS).encode("latin-1")
KAGGLE = "\n".join([CSV_HEADER, *(",".join(f'"{cell}"' for cell in row) for row in CHECK_INS)])
TMALL = f"{HEADER}\n1,a,7,3,,1111,2\n1,b,8,3,4,0829,0\n1,c,9,3,4,0511,2\n1,d,9,3,4,1111,2\n"


def utc(*fields):
    return datetime(*fields, tzinfo=UTC)


def attributes(files):
    return dict(files.items.select("id", "attributes").rows())


def test_gowalla_keeps_first_visits_oldest_first(tmp_path, monkeypatch, mirror, capsys):
    monkeypatch.setattr(gowalla, "FILE", replace(gowalla.FILE, checksum=None))
    mirror.replies[f"/{gowalla.FILE.name}"] = [gzip.compress(GOWALLA.encode())]
    assert [row[:3] for row in split_rows(tmp_path, "gowalla")] == [
        ("7", "40", utc(2010, 3, 1, 23, 59, 59)),
        ("7", "041", utc(2010, 3, 2, 10)),
    ]
    assert "has 3 events, and the publisher's has 6,442,892" in capsys.readouterr().err
    assert len(split_rows(tmp_path, "gowalla", UNFILTERED + 'repeats = "keep"')) == 3


@pytest.mark.parametrize(
    "files",
    [
        {"dataset_TSMC2014_TKY.txt": TSMC},
        {"dataset_TSMC2014_TKY.csv": KAGGLE},
        {"dataset_TSMC2014_TKY.csv": "\ufeff" + KAGGLE.replace("\n", "\r\n")},
        {"dataset_tsmc2014.zip": zipped({"dataset_tsmc2014/dataset_TSMC2014_TKY.txt": TSMC})},
    ],
)
def test_foursquare_reads_the_same_in_each_layout(tmp_path, monkeypatch, files):
    put(tmp_path, monkeypatch, "foursquare", files | {"dataset_TSMC2014_NYC.txt": "other"})
    split = split_of(declared(tmp_path, "foursquare", UNFILTERED + 'city = "tokyo"'))
    assert split.scan().collect().drop("part").rows() == [
        ("5", "v2", utc(2012, 4, 3, 20)),
        ("5", "v1", utc(2012, 4, 4, 1)),
        ("6", "v1", utc(2012, 4, 3, 19)),
    ]
    assert attributes(split) == {"v1": ["c9"], "v2": ["c3"]}


def test_tmall_keeps_purchases_by_day_then_by_row(tmp_path, monkeypatch):
    archive = zipped({"data_format1/user_log_format1.csv": TMALL})
    put(tmp_path, monkeypatch, "tmall", {"data_format1.zip": archive})
    split = split_of(declared(tmp_path, "tmall", UNFILTERED))
    assert split.scan().collect().select("item", "time").rows() == [
        ("c", utc(2015, 5, 11)),
        ("a", utc(2015, 11, 11)),
        ("d", utc(2015, 11, 11)),
    ]
    assert attributes(split) == {"a": ["7"], "c": ["9"], "d": ["9"]}


@pytest.mark.parametrize(
    ("dataset", "name", "text", "message"),
    [
        ("gowalla", "Gowalla_totalCheckins.txt", GOWALLA[:-8], "Line: 3"),
        ("gowalla", "Gowalla_totalCheckins.txt", GOWALLA[:-3], "event 3 has no item"),
        ("gowalla", "Gowalla_totalCheckins.txt", "", "has 0 events"),
        ("tmall", "user_log_format1.csv", TMALL.replace("0511", "-"), 'Line: 4.*"time_stamp"'),
        ("tmall", "user_log_format1.csv", TMALL[:-2], 'Line: 5.*"action_type"'),
        ("tmall", "user_log_format1.csv", TMALL.partition("\n")[2], "line 1: expected the header"),
        ("foursquare", "dataset_TSMC2014_NYC.txt", TSMC[:-9], 'Line: 3.*"time"'),
    ],
)
def test_a_bad_row_is_named(tmp_path, monkeypatch, dataset, name, text, message):
    put(tmp_path, monkeypatch, dataset, {name: text})
    with pytest.raises(SeqbenchError, match=f"{name}.*{message}"):
        split_rows(tmp_path, dataset)


def test_the_caser_protocol_gives_the_authors_gowalla_cut(tmp_path, monkeypatch):
    monkeypatch.setattr(gowalla_caser, "TEST", replace(gowalla_caser.TEST, checksum=None))
    train = [f"{user} {item} 1\n" for user, n in ((1, 12), (2, 13)) for item in range(n)]
    test = [f"{user} {user}0{item} 1\n" for user in (1, 2) for item in range(3)]
    files = {"train.txt": "".join(train), "test.txt": "".join(test)}
    put(tmp_path, monkeypatch, "gowalla-caser", files)
    rows = split_rows(tmp_path, "gowalla-caser", "")
    assert [f"{user} {item} 1\n" for user, item, _, part in rows if part == "test"] == test
    assert [f"{user} {item} 1\n" for user, item, _, part in rows if part != "test"] == train

    put(tmp_path, monkeypatch, "gowalla-caser", {"train.txt": "".join(train[:-4])})
    with pytest.raises(SeqbenchError, match=r"not the first 80% .* such as '2'"):
        split_rows(tmp_path, "gowalla-caser", "")


def test_amazon_beauty_has_attributes_and_no_times(tmp_path, monkeypatch):
    monkeypatch.setattr(AmazonBeauty, "event_count", 3)
    files = {"Beauty.txt": "1 9 4\n2 4\n", "Beauty_item2attributes.json": '{"9": [3, 1], "4"'}
    put(tmp_path, monkeypatch, "amazon-beauty", files)
    benchmark = declared(tmp_path, "amazon-beauty", UNFILTERED)
    with pytest.raises(SeqbenchError, match=r"attributes\.json is not JSON"):
        split_of(benchmark)
    put(tmp_path, monkeypatch, "amazon-beauty", {"Beauty_item2attributes.json": '{"9": [3, 1]}'})
    split = split_of(benchmark)
    events = [("1", "9", None), ("1", "4", None), ("2", "4", None)]
    assert split.scan().collect().drop("part").rows() == events
    assert attributes(split) == {"9": ["1", "3"], "4": []}


def test_yelp_is_held_to_its_checksums_whatever_the_line_ends(tmp_path, monkeypatch, mirror):
    events, table = b"1 9 4 9\n2 4\n", b'{"9": [3, 1]}'
    monkeypatch.setattr(Yelp, "event_count", 4)
    monkeypatch.setattr(Yelp, "events_sha256", sha256(events).hexdigest())
    monkeypatch.setattr(Yelp, "attributes_sha256", sha256(table).hexdigest())
    mirror.replies |= {"/Yelp.txt": [events], "/Yelp_item2attributes.json": [table]}
    benchmark = declared(tmp_path, "yelp", UNFILTERED)
    downloaded = split_of(benchmark)
    assert "".join(downloaded.scan().collect()["item"]) == "9494"

    saved = {"Yelp.txt": events.replace(b"\n", b"\r\n"), "Yelp_item2attributes.json": table}
    put(tmp_path, monkeypatch, "yelp", {name: BOM_UTF8 + text for name, text in saved.items()})
    assert split_of(benchmark).output.digest == downloaded.output.digest

    put(tmp_path, monkeypatch, "yelp", {"Yelp.txt": events.replace(b"2 4", b"2 9")})
    with pytest.raises(SeqbenchError, match=r"Yelp\.txt does not have the publisher's checksum"):
        split_of(benchmark)


def test_events_without_times_are_never_shuffled_or_cut_by_time(tmp_path, monkeypatch):
    monkeypatch.setattr(AmazonBeauty, "event_count", 8)
    files = {"Beauty.txt": "1 8 7 6 5 4 3 2 1\n", "Beauty_item2attributes.json": "{}"}
    put(tmp_path, monkeypatch, "amazon-beauty", files)
    with pytest.raises(SeqbenchError, match="this protocol needs the events' times"):
        split_of(declared(tmp_path, "amazon-beauty", UNFILTERED, "global-time"))

    benchmark = declared(tmp_path, "amazon-beauty", UNFILTERED)
    with pytest.raises(SeqbenchError, match="a date needs the events' times"):
        split_of(benchmark, utc(2020, 1, 1))
    benchmark.write_text(benchmark.read_text().replace('"caser"', '"caser", ties = "shuffled"'))
    assert "".join(split_of(benchmark).scan().collect()["item"]) == "87654321"
    assert list(audit(benchmark).splits["amazon-beauty", "caser"].figures["Time"]) == ["Times"]
