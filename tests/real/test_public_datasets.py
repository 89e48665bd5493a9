"""The real files, or samples of them put under the dataset's file name."""

from collections import Counter
from datetime import UTC, datetime

import pytest

from pipeline import api
from pipeline.api.audits import audit
from tests.datasets.reading import UNFILTERED, declared, put, split_of
from tests.examples import figure

pytestmark = pytest.mark.data


@pytest.fixture
def sample(raw_dir):
    return lambda name: (raw_dir / "samples" / name).read_bytes()


def test_ml_1m_has_the_papers_sequential_intensity(tmp_path):
    figures = audit(declared(tmp_path, "ml-1m")).splits["ml-1m", "caser"].figures
    assert list(figures["Sequential patterns"].values()) == [0.3265, 3, 865, 768, 259, 77]
    assert figures["Events per user"]["Mean"] == 165.5
    assert figures["After filtering"]["Items"] == 3416


def test_ml_1m_titles_are_intact(tmp_path):
    titles = dict(split_of(declared(tmp_path, "ml-1m")).items.select("id", "title").rows())
    assert "Misérables" in titles["73"]
    assert not any(title is None or "\ufffd" in title or "Ã" in title for title in titles.values())


def test_both_sources_of_ml_100k_give_one_fingerprint(tmp_path, monkeypatch, sample):
    benchmark = declared(tmp_path, "ml-100k", UNFILTERED)
    first = split_of(benchmark).output
    names = ("ml-100k.inter", "ml-100k.item")
    put(tmp_path, monkeypatch, "ml-100k", {name: sample(f"recbole/{name}") for name in names})
    second = split_of(benchmark).output
    assert second.key != first.key
    assert second.digest == first.digest


@pytest.mark.parametrize(
    ("name", "events", "users", "items", "attributes", "hides_seen"),
    [
        ("amazon-beauty", 198_502, 22_363, 12_101, 637, True),
        ("amazon-toys", 167_597, 19_412, 11_924, 1_027, True),
        ("amazon-sports", 296_337, 35_598, 18_357, 2_277, True),
        ("yelp", 316_354, 30_431, 20_033, 1_001, False),
        ("lastfm", 52_551, 1_090, 3_646, 388, True),
    ],
)
def test_the_default_filter_leaves_the_published_5_core(
    tmp_path, name, events, users, items, attributes, hides_seen
):
    files = split_of(declared(tmp_path, name, protocol="leave-one-out"))
    counts = {"events": events, "users": users, "items": items}
    assert files.output.info["before"] == files.output.info["after"] == counts
    assert files.split.task.attributes.shape == (items, attributes)
    assert files.split.task.hide_seen == hides_seen


def beats_chance(benchmark):
    files, results = split_of(benchmark), api.run(benchmark)
    assert not results.failures
    assert files.split.task.hide_seen
    return figure(results, "pop", "recall_at_10") > 2 * 10 / files.split.task.items


def test_the_new_york_gowalla_rows_run_end_to_end(tmp_path, monkeypatch, sample, mlflow_client):
    rows = sample("gowalla/gowalla_nyc_checkins.txt")
    put(tmp_path, monkeypatch, "gowalla", {"loc-gowalla_totalCheckins.txt": rows})
    assert beats_chance(declared(tmp_path, "gowalla"))


def test_the_foursquare_check_ins_run_end_to_end(tmp_path, monkeypatch, sample, mlflow_client):
    lines = []
    for line in sample("foursquare/lbsn_foursquare3_checkins.txt").decode().splitlines():
        user, venue, seconds = line.split()
        time = datetime.fromtimestamp(float(seconds), UTC)
        lines.append(f"{user}\t{venue}\tany\tAny\t0\t0\t0\t{time:%a %b %d %H:%M:%S %z %Y}\n")
    put(tmp_path, monkeypatch, "foursquare", {"dataset_TSMC2014_NYC.txt": "".join(lines)})
    assert beats_chance(declared(tmp_path, "foursquare"))


@pytest.mark.parametrize(
    ("dataset", "name", "settings", "pairs"),
    [
        (
            "gowalla",
            "loc-gowalla_totalCheckins.head10k.txt",
            "",
            lambda lines: [tuple(line.split("\t")[::4]) for line in lines],
        ),
        (
            "foursquare",
            "dataset_TSMC2014_TKY.head2k.csv",
            'city = "tokyo"',
            lambda lines: [tuple(line.split(",")[:2]) for line in lines[1:]],
        ),
        (
            "tmall",
            "user_log_format1.head10k.csv",
            "",
            lambda lines: [tuple(line.split(",")[:2]) for line in lines if line.endswith(",2")],
        ),
    ],
)
def test_every_row_of_a_sample_is_read(
    tmp_path, monkeypatch, sample, dataset, name, settings, pairs
):
    content = sample(f"{dataset}/{name}")
    stem, _, suffix = name.split(".")
    put(tmp_path, monkeypatch, dataset, {f"{stem}.{suffix}": content})
    files = split_of(declared(tmp_path, dataset, f'{UNFILTERED}repeats = "keep"\n{settings}'))
    read = files.scan().collect().select("user", "item").rows()
    assert Counter(read) == Counter(pairs(content.decode().splitlines()))


@pytest.mark.parametrize(
    ("protocol", "fingerprint"),
    [
        ("caser", "66a217467e02527318f3f93a85482da0"),
        ("idsr", "eadf172d67ac3ec2268df3807931f93d"),
        ("leave-one-out", "6af0e7f7cbf6cebb34e784263b1d9179"),
        ("global-time", "53704821066b2bd782e0ba029f7521cb"),
    ],
)
def test_ml_100k_keeps_the_fingerprints_that_stored_results_have(tmp_path, protocol, fingerprint):
    assert split_of(declared(tmp_path, "ml-100k", protocol=protocol)).output.digest == fingerprint
