"""The benchmark files of own-data.md, on the public logs, against a count in plain Python."""

import csv
import gzip
import re
from collections import Counter

import pytest

from pipeline.api.audits import audit
from tests.documents import DOCS

pytestmark = pytest.mark.data


def rows_of(folder, separator=","):
    for path in sorted(folder.iterdir()):
        with gzip.open(path, "rt", newline="", encoding="utf-8") as file:
            yield from csv.DictReader(file, delimiter=separator)


def audited(tmp_path, raw_dir, name):
    page = (DOCS / "reference/own-data.md").read_text(encoding="utf-8")
    (tmp_path / "log.toml").write_text(re.search(rf"# {name}\.toml\n(.*?)```", page, re.S)[1])
    (tmp_path / name).symlink_to(raw_dir / "logs" / name)
    found = audit(tmp_path / "log.toml")
    assert not found.failures
    (split,) = found.splits.values()
    return split.figures["Rows"]


def after_cold_filter(pairs, least_user, least_item):
    while True:
        users, items = (Counter(side) for side in zip(*pairs, strict=True))
        warm = [(u, i) for u, i in pairs if users[u] >= least_user and items[i] >= least_item]
        if len(warm) == len(pairs):
            return len(warm)
        pairs = warm


def counted(pairs, least_user=5):
    kept = after_cold_filter(pairs, least_user, 5)
    return {"Kept": kept, "Left out by the cold filter": len(pairs) - kept}


def test_online_retail(tmp_path, raw_dir):
    rows = list(rows_of(raw_dir / "logs" / "online-retail"))
    sold = [row for row in rows if row["InvoiceNo"][0] != "C" and int(row["Quantity"]) >= 1]
    pairs = [(row["CustomerID"], row["StockCode"]) for row in sold if row["CustomerID"]]
    assert audited(tmp_path, raw_dir, "online-retail") == counted(pairs) | {
        "Read": 541_909,
        "Left out by `where`": len(rows) - len(sold),
        "Left out without an id": len(sold) - len(pairs),
    }


def test_deskdrop(tmp_path, raw_dir):
    pairs = [(row["personId"], row["contentId"]) for row in rows_of(raw_dir / "logs" / "deskdrop")]
    assert audited(tmp_path, raw_dir, "deskdrop") == counted(pairs) | {"Read": 72_312}


def test_yoochoose(tmp_path, raw_dir):
    rows = rows_of(raw_dir / "logs" / "yoochoose", "\t")
    pairs = [(row["SessionId"], row["ItemId"]) for row in rows]
    assert audited(tmp_path, raw_dir, "yoochoose") == counted(pairs, 2) | {"Read": 83_846}
