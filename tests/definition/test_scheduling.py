from datetime import UTC, datetime, timedelta

import pytest

from pipeline.config import parse_moment
from pipeline.definition.scheduling import Scheduling, dates_between
from pipeline.errors import SeqbenchError


@pytest.mark.parametrize("text", ["monthly", "@monthly", " Monthly", "0  0 1 * *"])
def test_a_schedule_as_people_type_it(text):
    assert Scheduling.parse({"schedule": text}, "file").schedule == "0 0 1 * *"


@pytest.mark.parametrize(
    "text", ["", "mondays", "0 3 * *", "61 3 * * 1", "* * * * * *", "0 0 31 2 *"]
)
def test_a_bad_schedule_is_refused(text):
    with pytest.raises(SeqbenchError, match="file: schedule: "):
        Scheduling.parse({"schedule": text}, "file")


def test_both_ends_are_included():
    first, last = parse_moment("2024-01-01T03:00"), parse_moment("2024-01-15T03:00")
    second = timedelta(seconds=1)
    assert [date.day for date in dates_between("0 3 * * 1", first, last)] == [1, 8, 15]
    assert [date.day for date in dates_between("0 3 * * 1", first + second, last - second)] == [8]


def test_dates_to_come_are_left_out_and_too_many_are_refused():
    now = datetime.now(UTC)
    assert len(dates_between("0 0 * * *", now - timedelta(days=3), now + timedelta(days=9999))) == 3
    with pytest.raises(SeqbenchError, match="more than 1,000 dates"):
        dates_between("* * * * *", parse_moment("2000-01-01"), now)


@pytest.mark.parametrize("text", ["R R * * *", "0 r(1-5) * * *", "0,R/15 * * * *", "H 3 * * *"])
def test_o10_a_random_or_hashed_field_is_refused(text):
    with pytest.raises(SeqbenchError, match="random or hashed"):
        Scheduling.parse({"schedule": text}, "file")


def test_o10_names_of_days_and_months_may_hold_those_letters():
    assert Scheduling.parse({"schedule": "0 3 * MAR,apr THU-FRI"}, "file").schedule


def test_an_asset_is_a_name_or_a_table_and_never_blank():
    def assets(given):
        return [(one.name, one.uri) for one in Scheduling.parse({"wake_on": given}, "f").wake_on]

    assert assets("a") == [("a", None)]
    assert assets(["a", {"name": "b", "uri": "s3://b"}]) == [("a", None), ("b", "s3://b")]
    with pytest.raises(SeqbenchError, match="cannot be blank"):
        assets(" ")
