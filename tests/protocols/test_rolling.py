"""The windows of `rolling`, and what `pop` gets on them."""

import random

import pytest

from pipeline import api
from pipeline.data.split_files import SplitFiles
from pipeline.errors import SeqbenchError
from tests.examples import DAY, START
from tests.protocols import plain_rolling as plain
from tests.protocols.rolled import asked, results_at, walked
from tests.protocols.splits import benchmark_with

pytestmark = pytest.mark.usefixtures("mlflow_client")


def shop(seed, days=40, count=700):
    """Users and items come and go, and many events fall on midnight, where windows end."""
    rng, rows = random.Random(seed), []
    for _ in range(count):
        day = rng.randrange(days)
        user, item = rng.randrange(day + 12), day // 2 + int(rng.expovariate(0.15))
        time = day * DAY + rng.choice([0, rng.randrange(DAY)])
        rows.append((f"u{user}", f"i{item}", time, rng.choice(["view", "buy"])))
    return rows


@pytest.mark.parametrize(
    ("seed", "day", "settings", "rules"),
    [
        (0, 35, 'seen = "ranked"', {}),
        (1, None, 'seen = "hidden"', {"hides": True}),
        (2, 38, 'seen = "ranked"\ntrain_days = 4', {"span": 4 * DAY}),
        (
            3,
            30,
            'seen = "hidden"\ntarget_kinds = ["buy"]',
            {"hides": True, "is_target": lambda row: row[3] == "buy"},
        ),
    ],
)
def test_queries_and_figures_equal_a_plain_implementation(tmp_path, seed, day, settings, rules):
    rows, length = shop(seed), 5 * DAY
    settings += '\ntest_days = 5\nties = "source"'
    path = benchmark_with(tmp_path, rows, "rolling", settings, least=8)
    end = day * DAY if day else max(row[2] for row in rows) + 0.5
    (result,) = results_at(path, day and START + end)
    files, kinds = SplitFiles(result.sources["split"]), rules.get("is_target", bool)
    for part, begin in {"test": end - length, "validation": end - 2 * length}.items():
        wanted = plain.window(rows, begin, begin + length, kinds)
        assert any(not history for history, _ in wanted.values())
        assert asked(files, part) == {
            user: ([row[1] for row in history], targets)
            for user, (history, targets) in wanted.items()
        }
        figures = plain.pop_figures(rows, begin, length, **rules)
        assert {name: result.metrics[part][name] for name in figures} == pytest.approx(figures)


def test_weekly_dates_test_each_event_once(tmp_path):
    rows = shop(0)
    path, tested = benchmark_with(tmp_path, rows, "rolling"), []
    for day in (21, 28, 35):
        (result,) = results_at(path, START + day * DAY)
        events = SplitFiles(result.sources["split"]).scan().filter(part="test").collect()
        tested += [time.timestamp() - START for time in events["time"]]
    assert sorted(tested) == sorted(row[2] for row in rows if 14 * DAY <= row[2] < 35 * DAY)


def test_the_audit_counts_the_users_with_no_history_as_asked(tmp_path):
    rows = shop(0)
    path = benchmark_with(tmp_path, rows, "rolling", least=8)
    end = max(row[2] for row in rows) + 0.5
    (split,) = api.audit(path).splits.values()
    assert split.figures["Test"]["Queries"] == len(plain.window(rows, end - 7 * DAY, end))
    assert split.figures["Rows"]["Kept"] == len(rows)


@pytest.mark.parametrize(
    ("day", "cause"), [(5, "lie in the test window of 7 days"), (10, "no events before")]
)
def test_an_early_date_has_too_little_data(tmp_path, day, cause):
    _, _, done = walked(benchmark_with(tmp_path, shop(0), "rolling"), START + day * DAY)
    (failure,) = (ending for ending in done.endings.values() if ending.reason)
    assert failure.starved and cause in failure.reason


@pytest.mark.parametrize(
    "setting", ['queries = "last-event"', "refit = false", "test_days = 0", "afresh_every = 0"]
)
def test_settings_that_rolling_cannot_honour_are_refused(tmp_path, setting):
    with pytest.raises(SeqbenchError, match=setting.split()[0]):
        api.run(benchmark_with(tmp_path, shop(0), "rolling", setting))
