"""Holds a window's events to the earlier windows of the same events."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from statistics import median

from pipeline.ledger.facts import Symptom, Window

WEEK = 7 * 86_400 * 10**9
_YEAR = 52 * WEEK
_LEVEL_FROM, _SPREAD_FROM, _LEAST_WINDOWS = 7, 26, 3  # In windows with events.
_LEAST_COUNT = 10  # Fewer may be none by chance.
_DEVIATIONS = 3
_DIP = 0.75  # Of the usual value. Last year's smaller falls were no holiday.
# A measure is a symptom only below this share of its usual value, however steady it has been.
_HALVED, _VANISHED = 2 / 3, 0.1
# Shares, by name: what they are a share of, the limit, and the words.
_SHARES = {
    "known_items": ("events", 0.8, "of the events are of items seen before"),
    "known_users": ("drawn_users", 0.6, "of the users have been seen before"),
    "favourites": ("events", 0.5, "of the events are of the items that were most popular"),
    "repeats": ("drawn_events", 0.5, "of the events repeat an item of their user"),
}

Counts = Mapping[str, int]  # One window's, by the names in count_vitals.sql and `kind:<name>`.
_Series = dict[int, float]  # By age: 0 is the window itself.


def stride(window: Window) -> int:
    """From one window to the next older. It is whole weeks, so all have the same weekdays."""
    return -((window.begin - window.end) // WEEK) * WEEK


def oldest_age(window: Window) -> int:
    return max(round(_YEAR / stride(window)) + 1 + _LEVEL_FROM, _SPREAD_FROM)


def symptoms(window: Window, counts: Mapping[int, Counts]) -> list[Symptom]:
    """`counts` holds the windows that have events, by age."""
    recent = [counts[age] for age in sorted(counts) if 0 < age <= _SPREAD_FROM][:_LEVEL_FROM]
    if not recent:
        return []
    if 0 not in counts:
        usual = median(one["events"] for one in recent)
        text = f"The feed is dead: the window has no event, where {usual:,.0f} are usual."
        return [Symptom(name="volume", share=0, text=text)] if usual >= _LEAST_COUNT else []
    return list(_falls(counts, recent, round(_YEAR / stride(window))))


def _falls(counts: Mapping[int, Counts], recent: Sequence[Counts], year: int) -> Iterator[Symptom]:
    # One user's events come together, so chance goes by the number of users.
    users = median(one["drawn_users"] for one in recent)
    for name in ("events", "users"):
        series: _Series = {age: one[name] for age, one in counts.items()}
        if usual := _usual_if_far(series, _HALVED, users, year):
            text = f"The window has only {series[0]:,} {name}, where {usual:,.0f} are usual."
            yield Symptom(name="volume", share=series[0] / usual, text=text)
            break
    users = min(users, counts[0]["drawn_users"])
    for name in sorted({name for one in recent for name in one if name.startswith("kind:")}):
        series = {age: one.get(name, 0) / one["events"] for age, one in counts.items()}
        # A kind that comes and goes has not vanished.
        least = sorted(one.get(name, 0) / one["events"] for one in recent)[len(recent) // 3]
        if usual := _usual_if_far(series, _VANISHED, min(users, least * counts[0]["events"]), year):
            text = (
                f"The kind {name.removeprefix('kind:')!r} has vanished: it is {series[0]:.1%} of "
                f"the events, where {usual:.1%} is usual."
            )
            yield Symptom(name=name, share=series[0] / usual, text=text)
    for name, (whole, limit, words) in _SHARES.items():
        # The oldest window has nothing before it to be known from.
        series = {age: one[name] / max(one[whole], 1) for age, one in counts.items()}
        del series[max(series)]
        level = median(one[name] / max(one[whole], 1) for one in recent)
        if name.startswith("known"):  # Where most are new anyway, as in news, the share swings.
            limit *= level
        if usual := _usual_if_far(series, limit, users * level, year):
            text = f"Only {series[0]:.0%} {words}, where {usual:.0%} is usual. Have ids changed?"
            yield Symptom(name=name, share=series[0] / usual, text=text)
            break  # The others follow from it.


def _usual_if_far(series: _Series, limit: float, count: float, year: int) -> float | None:
    """The usual value, if the latest is far below it. `count` is how many cases usually make it."""
    if count < _LEAST_COUNT or not (usual := _usual(series, 0)):
        return None
    values = [series[age] for age in sorted(series) if 0 < age <= _SPREAD_FROM and series[age]]
    # From steps, which growth does not widen. Their median is 0.95 standard deviations.
    steps = [abs(math.log(a / b)) for a, b in pairwise(values)]
    spread = max(median(steps or [0]) / 0.95, count**-0.5)
    # A holiday: it fell at this time last year too. Not to nothing, which may have been an outage.
    then = [
        series[age] / before
        for age in (year - 1, year, year + 1)
        if age and series.get(age) and (before := _usual(series, age))
    ]
    holiday = min((share for share in then if share < _DIP), default=1)
    lowest = usual * holiday * min(limit, math.exp(-_DEVIATIONS * spread))
    return usual if series[0] < lowest else None


def _usual(series: _Series, age: int) -> float | None:
    """A median, which neither a sale nor an outage moves."""
    before = [series[older] for older in sorted(series) if older > age][:_LEVEL_FROM]
    return median(before) if len(before) >= _LEAST_WINDOWS else None
