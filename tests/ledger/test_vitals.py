"""The watch on a window's events, on generated logs."""

import numpy as np
import polars as pl
import pytest

from pipeline.data.database import database
from pipeline.ledger import vitals
from pipeline.ledger.facts import Window
from pipeline.ledger.vitals import WEEK

ITEMS, USERS, WEEKS = 400, 300, 10
LAST = pl.col("time") >= (WEEKS - 1) * WEEK


def shop():
    """Users favour the bestsellers and a few items of their own. No one buys on the sixth day."""
    rng, size = np.random.default_rng(0), 1500 * WEEKS
    users = rng.integers(USERS, size=size)
    own = (users * 7 + rng.integers(3, size=size)) % ITEMS
    items = np.where(rng.random(size) < 0.6, own, rng.zipf(1.3, size) % ITEMS)
    events = pl.DataFrame(
        {
            "user": users.astype(str),
            "item": items.astype(str),
            "kind": rng.choice(["view", "buy", "rare"], size, p=[0.9, 0.098, 0.002]),
            "time": rng.integers(WEEKS * WEEK, size=size),
        }
    )
    return events.remove(pl.col("time") % WEEK * 7 // WEEK == 5)


def found(events, tmp_path, end=WEEKS * WEEK, length=WEEK, most_drawn=10**6):
    window, counts = Window(begin=end - length, end=end), {}
    span = {"stride": vitals.stride(window), "oldest": vitals.oldest_age(window)}
    with database(tmp_path) as db:
        db.view_frame("source", events.with_columns(pl.col("time").cast(pl.Datetime("ns"))))
        rows = db.query("count_vitals.sql", end=end, length=length, most_drawn=most_drawn, **span)
    for age, name, number in rows.rows():
        counts.setdefault(age, {})[name] = number
    return vitals.symptoms(window, counts)


def changed(column, new):
    return lambda events: events.with_columns(
        pl.when(LAST).then(new).otherwise(column).alias(column)
    )


FAULTS = {
    "dead": (lambda events: events.remove(LAST), "The feed is dead"),
    "halved": (lambda events: events.remove(LAST & (pl.col("time") % 2 == 0)), "events, where"),
    "one user id": (changed("user", pl.lit("0")), "only 1 users"),
    "a kind": (lambda events: events.remove(LAST, kind="buy"), "'buy' has vanished"),
    "new item ids": (changed("item", "x" + pl.col("item")), "items seen before"),
    "new user ids": (changed("user", "x" + pl.col("user")), "users have been seen"),
    "permuted items": (
        changed("item", ((pl.col("item").cast(int) + 150) % ITEMS).cast(str)),
        "most popular",
    ),
    "shuffled rows": (changed("item", pl.col("item").shuffle(0)), "repeat an item"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_is_named_and_changes_no_earlier_date(tmp_path, fault):
    spoil, words = FAULTS[fault]
    assert words in found(spoil(shop()), tmp_path)[0].text
    assert not found(spoil(shop()), tmp_path, end=(WEEKS - 1) * WEEK)


def test_a_sound_log_has_none_from_its_first_week_on_and_with_a_draw_of_users(tmp_path):
    for weeks in (1, 2, 4, 5, WEEKS):
        assert not found(shop(), tmp_path, end=weeks * WEEK)
    assert not found(shop(), tmp_path, most_drawn=5000)
    assert found(FAULTS["new user ids"][0](shop()), tmp_path, most_drawn=5000)


def test_a_day_is_held_to_the_same_weekday(tmp_path):
    day, dead = WEEK // 7, shop().remove(LAST)
    assert not found(shop(), tmp_path, WEEKS * WEEK - day, day)
    assert found(dead, tmp_path, WEEKS * WEEK - 2 * day, day)


def alarms(volumes):
    """The weeks, oldest first, whose volume is a symptom."""
    steady = dict.fromkeys(["known_items", "known_users", "favourites", "repeats"], 0)
    names = ["events", "users", "drawn_events", "drawn_users"]
    counts = [steady | dict.fromkeys(names, int(volume)) for volume in volumes]
    return [
        week
        for week in range(len(counts))
        if vitals.symptoms(
            Window(begin=0, end=WEEK),
            {week - n: one for n, one in enumerate(counts[: week + 1]) if one["events"]},
        )
    ]


def test_growth_a_sale_and_last_years_holiday_raise_no_alarm():
    volumes = 1000 * 1.03 ** np.arange(80) * np.random.default_rng(0).lognormal(0, 0.05, 80)
    volumes[[30, 31]] *= 3
    volumes[[10, 62]] *= 0.3
    volumes[70] *= 0.5
    assert alarms(volumes) == [10, 70]


def test_an_outage_is_not_the_usual_range():
    assert alarms([1000] * 8 + [0] * 12 + [1000, 500]) == [*range(8, 20), 21]
