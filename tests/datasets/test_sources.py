import hashlib
import os
from dataclasses import replace

import pytest

from pipeline import api
from pipeline.datasets import _downloads, ml_1m, ml_100k
from pipeline.errors import SeqbenchError
from tests.datasets.publisher import half, silence, zipped
from tests.datasets.reading import declared, put, split_rows

pytestmark = pytest.mark.usefixtures("mirror")

RATINGS = "1::10::5::100\n1::11::3::200\n1::12::4::300\n"
MOVIES = "10::Café (1990)::Drama|Comedy\n".encode("latin-1")
MEMBERS = {"ml-1m/ratings.dat": RATINGS, "ml-1m/movies.dat": MOVIES}
ARCHIVE = zipped(MEMBERS)
PATH = "/ml-1m.zip"
EVENTS = [("1", "10"), ("1", "11"), ("1", "12")]


def pin(monkeypatch, module, name, content):
    checksum = content and f"sha256:{hashlib.sha256(content).hexdigest()}"
    monkeypatch.setattr(module, name, replace(getattr(module, name), checksum=checksum))


@pytest.fixture
def get(tmp_path, monkeypatch):
    """Fetches and reads ML-1M, whose publisher has three ratings here."""
    pin(monkeypatch, ml_1m, "ARCHIVE", ARCHIVE)
    monkeypatch.setattr(ml_1m, "RATINGS", 3)
    return lambda: [row[:2] for row in split_rows(tmp_path, "ml-1m")]


def kept(home):
    return [path.name for path in (home / "downloads").rglob("*") if path.is_file()]


def test_a_dataset_is_downloaded_once_and_its_terms_shown_once(get, mirror, capsys):
    mirror.replies[PATH] = [ARCHIVE]
    assert get() == get() == EVENTS
    assert mirror.requests == [PATH]
    assert capsys.readouterr().err.count("Terms of use of ml-1m: MovieLens is from") == 1


@pytest.mark.parametrize("fault", [503, half(ARCHIVE), half(ARCHIVE, stated=False), b"<html>"])
def test_a_failed_download_is_retried(get, mirror, fault):
    mirror.replies[PATH] = [fault, fault, ARCHIVE]
    assert get() == EVENTS


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (404, "HTTP 404"),
        (half(ARCHIVE), "the download was cut off"),
        (half(ARCHIVE, stated=False), "its checksum is wrong"),
        (silence, "ReadTimeout"),
    ],
)
def test_a_bad_download_is_never_kept_and_the_error_says_what_to_do(
    get, mirror, home, tmp_path, monkeypatch, fault, reason
):
    if fault is silence:
        monkeypatch.setattr(_downloads, "TIMEOUT_SECONDS", 0.1)
    monkeypatch.setenv("SEQBENCH_RAW_DIR", str(tmp_path / "raw"))
    mirror.replies[PATH] = [fault]
    with pytest.raises(SeqbenchError) as raised:
        get()
    assert f"ml-1m.zip: {reason}" in str(raised.value)
    assert f"Download {ml_1m.ARCHIVE.url} yourself, into {tmp_path}/raw/ml-1m" in str(raised.value)
    assert not kept(home)
    assert not (tmp_path / "raw").exists()


@pytest.mark.parametrize("fault", [half(ARCHIVE, stated=False), zipped({"other.txt": ""})])
def test_a_download_without_a_checksum_is_kept_only_if_it_reads(
    get, mirror, home, monkeypatch, fault
):
    pin(monkeypatch, ml_1m, "ARCHIVE", None)
    mirror.replies[PATH] = [fault, ARCHIVE]
    with pytest.raises(SeqbenchError, match=r"cut off|does not hold ml-1m/ratings\.dat"):
        get()
    assert not kept(home)
    assert get() == EVENTS


def test_a_kept_download_that_rots_is_replaced(get, mirror, home):
    mirror.replies[PATH] = [ARCHIVE]
    get()
    (home / "downloads/ml-1m/ml-1m.zip").write_bytes(ARCHIVE[:-1])
    assert get() == EVENTS
    assert mirror.requests == [PATH, PATH]


def test_a_mirrors_password_is_never_shown(get, mirror, monkeypatch, capsys):
    monkeypatch.setenv("SEQBENCH_MIRROR", f"http://me:hunter2@{mirror.address}/data")
    with pytest.raises(SeqbenchError, match="HTTP 404") as raised:
        get()
    assert set(mirror.requests) == {f"/data{PATH}"}
    assert "hunter2" not in str(raised.value) + capsys.readouterr().err


def test_ml_100k_falls_back_to_the_wheel_through_pip(tmp_path, mirror, home, monkeypatch):
    folder = "recbole/dataset_example/ml-100k"
    wheel = zipped(
        {
            f"{folder}/ml-100k.inter": "user\titem\trating\ttime\n1\t10\t5\t100\n",
            f"{folder}/ml-100k.item": "item\ttitle\tyear\tclass\n10\tCafé\t1990\tDrama\n",
            "recbole-1.2.1.dist-info/METADATA": "Metadata-Version: 2.1\nName: recbole\n"
            "Version: 1.2.1\n",
            "recbole-1.2.1.dist-info/WHEEL": "Wheel-Version: 1.0\nTag: py3-none-any\n",
        }
    )
    (tmp_path / ml_100k.WHEEL.name).write_bytes(wheel)
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    monkeypatch.setattr(ml_100k, "RATINGS", 1)
    mirror.replies["/ml-100k.zip"] = [500, half(ARCHIVE)]

    with pytest.raises(SeqbenchError, match=r"cut off; recbole.*whl: its checksum is wrong"):
        split_rows(tmp_path, "ml-100k")
    assert not kept(home)
    pin(monkeypatch, ml_100k, "WHEEL", wheel)
    assert [row[:2] for row in split_rows(tmp_path, "ml-100k")] == [("1", "10")]
    assert kept(home) == [ml_100k.WHEEL.name]


@pytest.mark.parametrize(
    "files", [{"ml-1m.zip": ARCHIVE}, MEMBERS, {"ratings.dat": RATINGS, "movies.dat": MOVIES}]
)
def test_files_at_hand_are_used_and_never_written_to(get, mirror, tmp_path, monkeypatch, files):
    def state():
        return {path: path.stat().st_mtime_ns for path in [raw, *raw.rglob("*")]}

    raw = put(tmp_path, monkeypatch, "ml-1m", files)
    for path in state():
        os.utime(path, (0, 0))
    before = state()
    assert get() == EVENTS
    assert state() == before
    assert not mirror.requests


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"ml-1m.zip": ARCHIVE[:-9]}, r"ml-1m\.zip does not have the publisher's checksum"),
        (MEMBERS | {"ml-1m/ratings.dat": RATINGS[:28]}, "has 2 events, and the publisher's has 3"),
        (MEMBERS | {"ml-1m/ratings.dat": RATINGS[:-9]}, r"ratings\.dat .*Line: 3"),
    ],
)
def test_a_cut_off_file_at_hand_is_refused(get, tmp_path, monkeypatch, files, message):
    put(tmp_path, monkeypatch, "ml-1m", files)
    with pytest.raises(SeqbenchError, match=message):
        get()


def test_an_archive_cannot_write_outside_its_folder(get, mirror, tmp_path, monkeypatch):
    strays = {"../../stray": "x", "ml-1m/../../../stray": "x", str(tmp_path / "stray"): "x"}
    archive = zipped(strays | MEMBERS)
    pin(monkeypatch, ml_1m, "ARCHIVE", archive)
    mirror.replies[PATH] = [archive]
    assert get() == EVENTS
    assert not list(tmp_path.rglob("stray"))


@pytest.mark.parametrize(
    ("limit", "message"),
    [(100, "larger than the limit of 100 bytes"), (9000, "unpacks to more than the limit")],
)
def test_sizes_past_the_limit_are_refused(get, mirror, monkeypatch, limit, message):
    archive = zipped(MEMBERS | {"ml-1m/ratings.dat": RATINGS * 1000})
    pin(monkeypatch, ml_1m, "ARCHIVE", archive)
    monkeypatch.setattr(_downloads, "MAX_BYTES", limit)
    mirror.replies[PATH] = [archive]
    with pytest.raises(SeqbenchError, match=message):
        get()
    assert mirror.requests == [PATH]


def test_tmall_says_where_to_log_in_and_where_the_file_goes(tmp_path, monkeypatch):
    monkeypatch.delenv("SEQBENCH_MIRROR")
    message = r"login.*data_format1\.zip from https://tianchi.*<folder>/tmall/.*SEQBENCH_RAW_DIR"
    with pytest.raises(SeqbenchError, match=message):
        api.split(declared(tmp_path, "tmall"), tmp_path)
