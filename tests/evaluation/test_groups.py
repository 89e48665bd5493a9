import random
from collections import defaultdict
from statistics import fmean

import polars as pl
import pytest
from scipy import stats

from pipeline.data.split_files import SplitFiles
from tests.examples import DAY, START, write_benchmark
from tests.verdicts import MARKOV, POP, TO_MLFLOW, run_without
from tests.verdicts import without_charts as without_charts

KINDS = ("view", "=buy", "<b>cart")


def shop(folder, rules):
    """Users and items go on arriving, so the test part has new ones of both."""
    rng, rows = random.Random(0), ["user,item,time,kind"]
    for day in range(40):
        for n in range(40):
            user, item = rng.randrange(5 + 2 * day), int((10 + day) * rng.random() ** 2)
            rows.append(f"u{user},i{item},{START + day * DAY + n},{rng.choice(KINDS)}")
    protocol = f'name = "global-time"\n{rules}'
    path = write_benchmark(folder, protocol=protocol, models=[POP, MARKOV], top="seeds = [0, 1]")
    path.write_text(path.read_text().replace('time = "time"', 'time = "time", kind = "kind"'))
    (folder / "events.csv").write_text("\n".join(rows) + "\n")
    return run_without(TO_MLFLOW, path)


def counted(events, lists, target_kinds):
    """For each group: each asked user's recall, and their number of targets."""
    fitted = events.filter(pl.col("part") != "test")
    users, items, found = set(fitted["user"]), set(fitted["item"]), defaultdict(dict)
    for (user,), top in lists.filter(pl.col("rank") <= 10).group_by("user"):
        own = events.filter(pl.col("kind").is_in(target_kinds), user=user)
        had, targets = set(own.filter(pl.col("part") != "test")["item"]), defaultdict(set)
        for item, kind in (
            own.filter(part="test").unique("item", keep="first")["item", "kind"].rows()
        ):
            for group in (
                "returning users" if user in users else "new users",
                "known items" if item in items else "new items",
                "repeats" if item in had else "first times",
                kind,
            ):
                targets[group].add(item)
        for group, wanted in targets.items():
            found[group][user] = len(wanted & set(top["item"])) / len(wanted), len(wanted)
    return found


@pytest.mark.parametrize("kinds", [KINDS, KINDS[1:]], ids=["all kinds", "target kinds"])
def test_each_group_equals_a_count_from_the_lists(tmp_path, kinds):
    rules = 'queries = "whole-part"' + f"\ntarget_kinds = {list(kinds)}" * (kinds != KINDS)
    results = shop(tmp_path, rules)
    events = SplitFiles(results.results[0].sources["split"]).scan().collect()
    expected = counted(events, results.lists().collect().filter(model="markov", seed=0), kinds)
    table = results.groups.filter(model="markov", metric="recall_at_10")
    assert set(table["group"]) == expected.keys() >= {"new items", "repeats", *kinds}
    for row in table.iter_rows(named=True):
        recalls, sizes = zip(*expected[row["group"]].values(), strict=True)
        assert (row["users"], row["queries"], row["targets"]) == (*[len(sizes)] * 2, sum(sizes))
        margin = stats.sem(recalls) * stats.t.ppf(0.975, len(recalls) - 1)
        assert (row["value"], row["margin"]) == pytest.approx((fmean(recalls), margin))


def test_new_users_are_a_group_and_kinds_stay_text_in_every_file(tmp_path):
    results = shop(tmp_path, 'queries = "each-event"\ntest_from = 0.85')
    results.write(tmp_path)
    users = results.groups.filter(by="user", model="pop", metric="ndcg_at_10")
    assert users["group"].to_list() == ["returning users", "new users"]
    whole = results.table.filter(model="pop", part="test", metric="ndcg_at_10", seed=0)["value"]
    mean = (users["value"] * users["queries"]).sum() / users["queries"].sum()
    assert mean == pytest.approx(whole.item())
    assert "'=buy" in pl.read_csv(tmp_path / "groups.csv")["group"]
    assert "&lt;b&gt;cart" in (tmp_path / "report.html").read_text()
    assert r"\<b\>cart" in (tmp_path / "leaderboard.md").read_text()
