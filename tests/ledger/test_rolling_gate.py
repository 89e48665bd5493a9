"""The gate under `rolling`, through real runs."""

import numpy as np
import pytest
from typer.testing import CliRunner

from pipeline import api
from pipeline.cli import app
from pipeline.data.sample import Sample
from pipeline.evaluation.measures import per_query
from pipeline.publishing.report import page
from tests.shop import BROKEN, GOOD, Shop, before, date, events
from tests.verdicts import TO_MLFLOW, run_without
from tests.verdicts import without_charts as without_charts

pytestmark = pytest.mark.slow

SCHEDULE = 'schedule = "0 0 * * 1"'


def run(shop, week, without=("audit", "summarise", *TO_MLFLOW)):
    """The verdict, and whether the run failed for more than too little data."""
    results = run_without(without, shop.path, as_of=date(week))
    is_red = results.walk.failures.keys() > results.walk.starved
    return shop.status().verdicts[results.job.as_of], is_red


def test_a_broken_edit_fails_on_the_same_date_and_a_later_one_despite_strangers(tmp_path):
    # Most of those who are asked are new, and buy what is popular now.
    rows = events(users=20)
    rows += [(f"new{n}", "hit", rows[n % 28][2]) for n in range(28 * 150)]
    shop = Shop(tmp_path, rows, [GOOD], "gate = { margin = 0.3 }", test_days=2)
    assert run(shop, 2)[0].state == "passed"
    shop.edit(BROKEN)
    for week in (2, 3):
        verdict, is_red = run(shop, week)
        assert (verdict.state, verdict.at_fault, is_red) == ("failed", ["model"], True)
        assert f"its weights of {date(2)} get" in verdict.causes[0]
        assert "on the same 20 queries" in verdict.causes[0]
    assert shop.status().champion.as_of.isoformat().startswith(date(2))


def test_weights_that_have_seen_part_of_the_window_are_not_asked_for_it(tmp_path):
    # Half of the users come on even days only.
    rows = [row for n, row in enumerate(events()) if n % 2 == 0 or n >= 20 * 28]
    shop = Shop(tmp_path, rows, [GOOD], test_days=2)
    run(shop, 2)
    assert "on the same 20 queries" in run(shop, 2 + 1 / 7)[0].notes[0]


def test_a_served_fit_that_is_broken_fails_on_the_first_date(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from pipeline.models.markov import Markov\nclass Mine(Markov):\n"
        " def score(self, h): return super().score(h) * (-1 if self.task.users > 40 else 1)"
    )
    rows = events(weeks=2)
    rows.append(("last", *rows[-1][1:]))
    shop = Shop(tmp_path, rows, ['name = "mine.py:Mine"'], SCHEDULE, test_days=2)
    verdict, is_red = run(shop, 2)
    assert (verdict.at_fault, is_red, shop.status().champion) == (["model"], True, None)
    assert "the fit to be served" in verdict.causes[0]


def test_a_dead_feed_fails_a_scheduled_run_once_and_the_alias_waits(tmp_path):
    rows = events(weeks=7, users=20)
    rows = [row for row in rows if row in before(3, rows) or row not in before(5, rows)]
    shop = Shop(tmp_path, rows, [GOOD], SCHEDULE, test_days=7)
    told = [run(shop, week) for week in (3, 4, 5, 6)]
    assert [(verdict.state, is_red) for verdict, is_red in told] == [
        ("passed", False),
        ("failed", True),
        ("held", False),
        ("skipped", False),
    ]
    assert told[1][0].at_fault == ["data"] and "The feed is dead" in told[1][0].causes[0]
    assert shop.status().champion.as_of.isoformat().startswith(date(3))


@pytest.mark.usefixtures("mlflow_client")
def test_a_halved_feed_is_accepted_by_hand_and_every_output_spans_the_dates(tmp_path, monkeypatch):
    monkeypatch.setattr(page, "MOST_NAMED", 0)
    rows = events(weeks=6, users=100, strays=lambda day: 0.3)
    early = set(before(4, rows))
    shop = Shop(tmp_path, [r for r in rows if r in early or r[2] % 3 == 0], [GOOD], test_days=7)
    assert run(shop, 5)[0].at_fault == ["data"] and not shop.status().champion
    api.promote(shop.path, "live")
    results = shop.run(6, out=tmp_path / "out")
    assert not results.failures and shop.champion()[1] == date(6)

    [told], earlier = results.verdicts, run_without(("record",), shop.path, as_of=date(5))
    first, second = (per_query(one.results[0]).sort("user") for one in (earlier, results))
    both = np.array([(first["ndcg_at_10"] + second["ndcg_at_10"]) / 2])
    exact = Sample.of(np.arange(len(first)), both)
    [figure] = told.recent
    assert figure.mean == pytest.approx(exact.mean, abs=1e-6)
    assert figure.margin == pytest.approx(exact.margin, rel=0.2)
    line = f"Test ndcg@10 over the last 2 windows: {figure}."
    report = (tmp_path / "out/report.html").read_text()
    assert line in told.lines and line in report and "Over recent windows" in report
    assert line in CliRunner().invoke(app, ["status", str(shop.path)]).stdout
