import random

import pytest

from pipeline import api
from tests.shop import BROKEN, GOOD, POP, Shop, date, events
from tests.verdicts import without_charts as without_charts

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("mlflow_client")]

CRASHING = 'name = "fmc"\nlabel = "live"\nlearning_rate = 1e30'


def test_c1_a_broken_model_fails_on_every_date_until_it_is_mended(tmp_path):
    shop = Shop(tmp_path)
    assert shop.gate(1) is None
    shop.edit(BROKEN, POP)
    for week in (2, 3):
        failure = shop.gate(week)
        assert shop.champion() == ("live", date(1), "markov")
        assert f"its weights of {date(1)} get" in failure
    assert shop.gate(3), "a retry must not clear it"
    shop.assert_agreement()
    shop.edit(GOOD, POP)
    assert shop.gate(4) is None
    assert shop.champion() == ("live", date(4), "markov")
    assert shop.states() == ["passed", "failed", "failed", "passed"]


def test_c1_a_fall_that_is_accepted_is_the_new_bar(tmp_path):
    shop = Shop(tmp_path, models=[GOOD])
    shop.run(1)
    shop.edit(BROKEN)
    assert shop.gate(2)
    api.promote(shop.path, "live")
    assert shop.champion() == ("live", date(2), "pop")
    shop.assert_agreement()
    assert (shop.gate(2), shop.gate(3)) == (None, None)
    assert shop.champion() == ("live", date(3), "pop")


def test_c1_the_accepted_weights_run_with_the_code_that_they_had(tmp_path):
    code = "from pipeline.models.markov import Markov\nclass Mine(Markov):\n"
    code += " def score(self, history): return {}super().score(history)"
    (tmp_path / "mine.py").write_text(code.format(""))
    shop = Shop(tmp_path, models=['name = "mine.py:Mine"'])
    shop.run(1)
    (tmp_path / "mine.py").write_text(code.format("-"))
    assert shop.gate(2)
    assert shop.recommend("i3") == "i4"


@pytest.mark.parametrize("week", [2, None], ids=["the same date", "no date"])
def test_a_broken_rerun_is_held_to_the_run_before_it(tmp_path, week):
    shop = Shop(tmp_path)
    shop.run(week)
    shop.edit(BROKEN, POP)
    assert shop.gate(week)
    assert shop.champion()[2] == "markov"
    shop.assert_agreement()
    shop.edit(GOOD, POP)
    assert shop.gate(week) is None
    assert shop.holder().data.tags["superseded"] == "false"


@pytest.mark.parametrize(
    ("weeks", "holder"), [((None, None), ("", "pop")), ((1, 2), (date(1), "markov"))]
)
def test_without_a_gate_a_fall_fails_no_run_but_no_date_promotes_it(tmp_path, weeks, holder):
    shop = Shop(tmp_path, models=[GOOD], top="")
    shop.run(weeks[0])
    shop.edit(BROKEN)
    assert not shop.run(weeks[1]).failures
    assert shop.champion()[1:] == holder


def test_a_model_that_fails_bars_only_itself(tmp_path):
    second = 'name = "markov"\nlabel = "second"\nfade = 0.1'
    shop = Shop(tmp_path, models=[GOOD, second])
    shop.run(1)
    winner, other = shop.champion()[0], {"live": second, "second": GOOD}
    loser = ({"live", "second"} - {winner}).pop()
    shop.edit(other[loser], f'name = "pop"\nlabel = "{loser}"')
    assert f"{loser}: " in shop.gate(2)
    assert shop.champion() == (winner, date(2), "markov")


def test_c4_a_feed_that_stops_promotes_nothing_and_fails_once(tmp_path):
    shop = Shop(tmp_path, events(weeks=2))
    shop.run(2)
    failure = shop.gate(3)
    assert shop.champion() == ("live", date(2), "markov")
    assert f"No event is new since {date(2)}" in failure
    [told] = shop.run(4).verdicts
    assert shop.gate(4) is None and "No event is new" in told.verdict.causes[0]
    assert shop.states() == ["passed", "failed", "held"]
    shop.assert_agreement()
    shop.deliver([*shop.rows, ("u0", "late", shop.rows[-1][2] + 16 * 86400)])
    assert shop.gate(5) is None
    assert shop.champion()[1] == date(5)


def test_c5_a_harder_week_is_no_regression(tmp_path):
    shop = Shop(tmp_path, events(users=150, strays=lambda day: 0.5 * (day >= 14)))
    assert (shop.gate(2), shop.gate(3)) == (None, None)
    earlier, harder = (figures.test["live"] for figures in shop.status().figures.values())
    assert harder < 0.7 * earlier
    assert shop.champion()[1] == date(3)


def test_a_lead_over_pop_that_collapses_fails(tmp_path):
    rows, rng = events(weeks=2, users=100), random.Random(0)
    last = max(time for *_, time in rows)
    # In the third week all that anyone buys is a bestseller, whatever they had before.
    rows += [(f"new{n}", "hit", last - 9 * 86_400) for n in range(60)]
    rows += [(f"u{user}", "hit", last + 86_400 + rng.randrange(99)) for user in range(100)]
    shop = Shop(tmp_path, rows)
    assert shop.gate(2) is None
    assert "its lead is under half" in shop.gate(3)
    assert shop.champion()[1] == date(2)


def test_a_fall_must_pass_both_the_margin_and_the_noise(tmp_path):
    code = "from pipeline.models.markov import Markov\nclass Mine(Markov):\n"
    code += " def score(self, h): return super().score(h) * (1 - 2 * (h.users < {}))[:, None]"

    def failure(wrong_users, margin):
        (tmp_path / "mine.py").write_text(code.format(wrong_users))
        mine = 'name = "mine.py:Mine"'
        return Shop(tmp_path, models=[mine], top=f"gate = {{ margin = {margin} }}").gate(4)

    assert failure(wrong_users=0, margin=0) is None
    assert failure(wrong_users=12, margin=0.1)
    assert failure(wrong_users=1, margin=0) is None
    assert failure(wrong_users=12, margin=0.5) is None


def test_weights_are_not_asked_for_targets_that_they_were_fitted_on(tmp_path):
    # Each user's next item is theirs alone, so only a model that has seen it can be right.
    rows = [(f"u{user}", f"{user}-{n}", 1_704_067_200 + n) for user in range(30) for n in range(9)]
    later = [(f"v{user}", f"x{n}", 1_704_068_000 + n) for user in range(30) for n in range(9)]
    shop = Shop(tmp_path, rows + later, [GOOD])
    shop.run(1)
    shop.deliver([row for row in shop.rows if not row[1].endswith(("-7", "-8"))])
    assert shop.gate(1) is None
    assert "on the same 30 queries" in shop.status().verdicts.popitem()[1].notes[0]


def test_v2_dates_under_other_rules_share_no_gate_and_no_trend(tmp_path):
    shop = Shop(tmp_path)
    shop.run(2)
    shop.protocol += '\nseen = "ranked"\nmax_history = 1'
    shop.edit(GOOD + "\nneighbours = 1\nreach = 3", POP)
    assert not shop.run(3, out=tmp_path / "out").failures
    first, second = shop.status().figures.values()
    assert (first.other_rules, second.other_rules) == ("max_history = none, seen = hidden", None)
    assert f"The rules have changed since {date(2)}" in (tmp_path / "out/report.html").read_text()


def test_new_rules_do_not_clear_a_model_that_has_failed(tmp_path):
    shop = Shop(tmp_path)
    shop.run(1)
    shop.edit(BROKEN, POP)
    shop.run(2)
    shop.protocol += "\nmax_history = 3"
    shop.edit(BROKEN, POP)
    assert f"as it was when it failed on {date(2)}" in shop.gate(3)


def test_o11_dates_in_any_order_get_the_verdicts_of_dates_in_order(tmp_path):
    shop = Shop(tmp_path)
    for week in (3, 2, 4, 1):
        shop.edit(GOOD if week == 1 else BROKEN, POP)
        shop.run(week)
    assert shop.champion() == ("live", date(1), "markov")
    assert shop.states() == ["passed", "failed", "failed", "failed"]
    shop.assert_agreement()


def test_v4_a_failure_stands_in_every_output_and_its_older_result_is_not_current(tmp_path):
    shop, out = Shop(tmp_path, events(weeks=2)), tmp_path / "out"
    shop.run()
    shop.deliver([*events(weeks=2), ("u0", "new", 1706000000)])
    shop.edit(CRASHING, POP)
    assert shop.run(out=out).failures
    for name in ("report.html", "leaderboard.md", "leaderboard.tex"):
        assert "Failed: live" in (out / name).read_text()
    assert "live failed: " in (out / "verdicts.json").read_text()
    assert shop.current() == [("pop", "")]
    assert shop.champion() == ("live", "", "markov")
    assert "live failed: " in shop.runs("benchmark")[0].data.tags["causes"]
    shop.assert_agreement()


def test_accepted_weights_that_are_damaged_clear_no_model(tmp_path, home):
    shop = Shop(tmp_path, models=[GOOD])
    shop.run(1)
    [weights] = home.glob("store/pack/*/*/weights.safetensors")
    weights.write_bytes(b"")
    shop.edit(BROKEN)
    assert "weights.safetensors is damaged" in shop.gate(2)
    assert shop.gate(2) and shop.gate(3)
    assert shop.recommend("i3") == "i4"
