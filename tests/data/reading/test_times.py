import calendar
from datetime import UTC, datetime, timedelta, timezone

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.errors import SeqbenchError
from tests.data.reading.samples import SECOND, events, load

NOON = calendar.timegm((2024, 3, 13, 12, 0, 0)) * SECOND  # 1710331200 s
HOUR = 3600 * SECOND


def times(folder, cells, **options):
    content = "user\titem\ttime\n" + "".join(f"u\ti\t{cell}\n" for cell in cells)
    return [row[2] for row in events(folder, content, **options)]


@pytest.mark.parametrize(
    "expected",
    [
        {"1710331200": 0, " 1710331200.000000001 ": 1, "1710331200.5": SECOND // 2},
        {"1710331200001": 10**6, "1710331200001.0": 10**6},
        {"1710331200000001": 1000},
        {"1710331200000000001": 1},
        {
            "2024-03-13T12:00:00.000000001Z": 1,
            "2024-03-13 12:00:00": 0,
            "2024-03-13 12:00": 0,
            "2024-03-13": -12 * HOUR,
            "2024/3/13 12:00:00 UTC": 0,
            "2024-03-13T12:00:00+01:00": -HOUR,
            "2024-03-13 12:00:00-0530": 11 * HOUR // 2,
            "2024-03-13 12:00:00.25+02": SECOND // 4 - 2 * HOUR,
        },
        {"12.03.2024 12:00": -24 * HOUR, "13.03.2024 12:00": 0},
        {"3/12/2024 12:00 AM": -36 * HOUR, "3/13/2024 1:00:00 PM": HOUR},
        {"13-Mar-2024": -12 * HOUR, "13 March 2024 12:00": 0},
        {"March 13, 2024, 12:00 pm": 0, "Mar. 13 2024 12:00": 0},
    ],
)
def test_times_keep_their_full_precision(tmp_path, expected):
    assert times(tmp_path, expected) == [NOON + after for after in expected.values()]


@settings(max_examples=10, derandomize=True, deadline=None)
@given(
    st.lists(
        st.datetimes(
            datetime(1700, 1, 1),
            datetime(2200, 1, 1),
            timezones=st.integers(-800, 800).map(lambda n: timezone(timedelta(minutes=n))),
        ),
        min_size=1,
    )
)
def test_iso_times_agree_with_python(tmp_path_factory, moments):
    start = datetime(1970, 1, 1, tzinfo=UTC)
    expected = [(moment - start) // timedelta(microseconds=1) * 1000 for moment in moments]
    assert times(tmp_path_factory.mktemp("iso"), [m.isoformat() for m in moments]) == expected


@pytest.mark.parametrize(
    ("cell", "cause", "time_format", "after"),
    [
        ("03/04/2024", "day or the month first", "day-first", (21 * 24 - 12) * HOUR),
        ("03/04/2024", "day or the month first", "month-first", (-9 * 24 - 12) * HOUR),
        ("20240313", "date without dashes", "%Y%m%d", -12 * HOUR),
        ("20240313120000", "date without dashes", "%Y%m%d%H%M%S", 0),
        ("45364.5", "spreadsheet's day number", "spreadsheet", 0),
        ("13/03/24 12:00:00.000000007", "outside the years", "%d/%m/%y %H:%M:%S%.f", 7),
        ("12:00 13.03.24 +0100", "not a time", "%H:%M %d.%m.%y %z", -HOUR),
    ],
)
def test_a_doubtful_time_names_the_setting_that_settles_it(
    tmp_path, cell, cause, time_format, after
):
    with pytest.raises(SeqbenchError, match=f"line 2, column 'time'.*{cause}.*time_format"):
        times(tmp_path, [cell])
    assert times(tmp_path, [cell], time_format=time_format) == [NOON + after]


@pytest.mark.parametrize(
    ("good", "bad", "time_format"),
    [
        ("1710331200", "1710331200000", None),
        ("1710331200000", "1710331200", None),
        ("1710331200", "0", None),
        ("1710331200", "1.71E+09", None),
        ("1710331200", "99999999999", None),
        ("1710331200", "9" * 40, "seconds"),
        ("2024-03-13", "2024-02-30", None),
        ("2024-03-13 12:30", "2024-03-13 12:3", None),
        ("2024-03-13", "2024-03-13 25:00", None),
        ("2024-03-13", "9999-12-31", None),
        ("2024-03-13", "9999-12-31", "%Y-%m-%d"),
        ("2024-03-13", "24-03-13", "%Y-%m-%d"),
        ("13/03/2024", "03/13/2024", None),
    ],
)
def test_a_stray_time_is_an_error_and_is_never_retyped(tmp_path, good, bad, time_format):
    with pytest.raises(SeqbenchError, match=r"events\.csv, line 4, column 'time'"):
        times(tmp_path, [good, good, bad, good], time_format=time_format)


def test_the_time_zone_applies_only_to_times_without_an_offset(tmp_path):
    cells = ["2024-03-13 13:00", "2024-03-13 12:00Z"]
    assert times(tmp_path, cells, time_zone="Europe/Berlin") == [NOON, NOON]


def test_a_time_that_the_clocks_skip_is_explained(tmp_path):
    with pytest.raises(SeqbenchError, match=r"line 2, .* the clocks of Europe/Berlin skip"):
        times(tmp_path, ["2024-03-31 02:30"], time_zone="Europe/Berlin")


@pytest.mark.parametrize("count", [NOON, NOON // 1000, -NOON // 1000])
def test_a_parquet_time_in_the_wrong_unit_is_named(tmp_path, count):
    time = pl.Series([count]).cast(pl.Datetime("ms"))
    pl.DataFrame({"user": "u", "item": "i", "time": time}).write_parquet(tmp_path / "e.parquet")
    with pytest.raises(SeqbenchError, match=f"row 1, column 'time': {count} ms .* wrong unit"):
        load(tmp_path, "e.parquet")


def test_small_counts_give_the_order(tmp_path):
    assert times(tmp_path, [0, 2, 1]) == [0, 2 * SECOND, SECOND]
