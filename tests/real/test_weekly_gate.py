"""The gate over Online Retail's last Mondays. `GATE_WEEKS=40` runs all that the docs report."""

import os
from datetime import datetime, timedelta

import polars as pl
import pytest

from pipeline import api
from tests.verdicts import TO_MLFLOW, run_without

pytestmark = pytest.mark.data

LAST, WEEK = datetime(2011, 12, 5), timedelta(weeks=1)
WEEKS = int(os.environ.get("GATE_WEEKS", 2))
OTHERS = ["pop", "item-knn", "repeat"] if "GATE_WEEKS" in os.environ else []
FILE = """
gate = {}
protocols = [{ name = "rolling" }]
[[datasets]]
name = "retail"
path = "events.parquet"
columns = { user = "user", item = "item", time = "time" }
"""
BROKEN = """
from pipeline.models.markov import Markov
class Shifted(Markov):
    def score(self, history):
        return super().score(history).roll(1, 1)
"""


def sales(raw_dir):
    files = sorted((raw_dir / "logs" / "online-retail").iterdir())
    rows = pl.concat(pl.read_csv(path, infer_schema=False) for path in files)
    sold = ~pl.col("InvoiceNo").str.starts_with("C") & (pl.col("Quantity").cast(int) >= 1)
    time = pl.col("InvoiceDate").str.to_datetime()
    return rows.filter(sold).select(user="CustomerID", item="StockCode", time=time).drop_nulls()


def test_few_false_alarms_and_each_fault_on_its_first_date(tmp_path, raw_dir):
    events, path = sales(raw_dir), tmp_path / "retail.toml"
    (tmp_path / "broken.py").write_text(BROKEN)

    def verdict(date, events, markov="markov"):
        events.write_parquet(tmp_path / "events.parquet")
        names = {"markov": markov} | {name: name for name in OTHERS}
        tables = (
            f'[[models]]\nname = "{name}"\nlabel = "{label}"\n' for label, name in names.items()
        )
        path.write_text(FILE + "".join(tables))
        results = run_without(("audit", "summarise", *TO_MLFLOW), path, as_of=date)
        [status] = api.status(path).values()
        found = status.verdicts[results.job.as_of]
        print(f"{date:%Y-%m-%d}", found.state, *found.causes, status.champion.sentence, flush=True)
        assert ("gate" in results.failures) == (found.state == "failed")
        return found, status.champion

    earlier = [verdict(LAST - back * WEEK, events) for back in range(WEEKS - 1, 0, -1)]
    is_last, item = pl.col("time") >= LAST - WEEK, pl.col("item")
    ids = events["item"].unique().sort()
    scrambled = pl.when(is_last).then(item.replace(ids, ids.shuffle(0))).otherwise(item)
    for spoilt, words in [
        (events.remove(is_last), "The feed is dead"),
        (events.with_columns(item=scrambled), "Have ids changed?"),
    ]:
        found, champion = verdict(LAST, spoilt)
        assert (found.state, found.at_fault) == ("failed", ["data"]) and words in found.causes[0]
        assert champion.identity == earlier[-1][1].identity
    found, _ = verdict(LAST, events, "broken.py:Shifted")
    assert (found.state, found.at_fault) == ("failed", ["model"])
    assert [cause.partition(":")[0] for cause in found.causes] == ["markov"]

    states = [found.state for found, _ in [*earlier, verdict(LAST, events)]]
    assert states[-1] == "passed" and len(states) - states.count("passed") <= 2
