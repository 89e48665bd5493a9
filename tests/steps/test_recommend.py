import polars as pl
import pytest

from pipeline.config import parse_moment
from pipeline.definition.benchmark import load_benchmark
from pipeline.errors import SeqbenchError
from pipeline.steps.job import Job
from pipeline.steps.recommend import recommend
from pipeline.steps.recommending import lists
from tests.shop import BROKEN, GOOD, ITEMS, Shop, before, date, events
from tests.verdicts import run_without

pytestmark = pytest.mark.slow

TOP = 'gate = {}\nrecommend = { out = "lists/next.parquet", k = 1 }'


def run(shop, week):
    """Returns the failures of a run that goes as far as the gate."""
    skipped = ("audit", "summarise", "announce", "recommend")
    return run_without(skipped, shop.path, date(week)).failures


def step(shop, week, **options):
    return recommend(Job(load_benchmark(shop.path), parse_moment(date(week)), **options), [])


def follows_the_last_event(shop):
    written = dict(pl.read_parquet(shop.folder / "lists/next.parquet")["user", "item"].rows())
    wanted = {user: f"i{(int(item[1:]) + 1) % ITEMS}" for user, item, _ in shop.rows}
    return sum(written[user] == item for user, item in wanted.items()) > 0.9 * len(wanted)


def test_a_failed_gate_and_an_old_date_still_write_todays_lists(tmp_path):
    shop = Shop(tmp_path, models=[GOOD], top=TOP)
    run(shop, 3)
    assert not step(shop, 3, moves_alias=False).info and not (tmp_path / "lists").exists()
    shop.edit(BROKEN)
    assert "gate" in run(shop, 4)
    assert "40 rows for 40 users" in step(shop, 4).info["summary"] and follows_the_last_event(shop)
    run(shop, 2)
    step(shop, 2)
    assert follows_the_last_event(shop)

    shop.deliver(events(weeks=5, who="other"))
    run(shop, 5)
    with pytest.raises(SeqbenchError, match="stays as it is, as this run was on other data"):
        step(shop, 5)


def test_a_slow_run_leaves_the_lists_of_one_that_began_later(tmp_path, monkeypatch):
    shop, rows = Shop(tmp_path, before(3, events()), models=[GOOD], top=TOP), lists._rows
    run(shop, 3)

    def overtaken(*arguments):
        monkeypatch.setattr(lists, "_rows", rows)
        shop.deliver(events())
        step(shop, 4)
        return rows(*arguments)

    monkeypatch.setattr(lists, "_rows", overtaken)
    assert "stays as it is" in step(shop, 3).info["summary"] and follows_the_last_event(shop)
