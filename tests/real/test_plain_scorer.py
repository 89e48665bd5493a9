"""lists.parquet, scored in plain Python against the raw genres and the exported split."""

import csv
import itertools
import math
from collections import defaultdict
from statistics import fmean as mean

import polars as pl
import pytest

from pipeline import api

pytestmark = pytest.mark.data

BENCHMARK = """
datasets = [{ name = "ml-100k" }]
protocols = [{ name = "idsr" }]
models = [
    { name = "pop" },
    { name = "idsr", dim = 16, epochs = 1 },
    { name = "markov", rerank = { name = "expected-hit", max_recall_loss = 0.05 } },
]
"""


def test_a_plain_scorer_gets_the_same_recall_mrr_and_ild(tmp_path, raw_dir, mlflow_client):
    (tmp_path / "plain.toml").write_text(BENCHMARK)
    assert not api.run(tmp_path / "plain.toml", out=tmp_path).failures
    (split,) = api.split(tmp_path / "plain.toml", tmp_path)
    rows = [
        line.split("|") for line in (raw_dir / "ml-100k/u.item").read_text("latin-1").splitlines()
    ]
    genres = {row[0]: [int(flag) for flag in row[5:]] for row in rows}
    targets, lists = defaultdict(list), defaultdict(lambda: defaultdict(list))
    for row in pl.read_parquet(split).filter(part="test").iter_rows(named=True):
        targets[row["user"]].append(row["item"])
    for row in pl.read_parquet(tmp_path / "lists.parquet").sort("rank").iter_rows(named=True):
        lists[row["model"]][row["user"], row["query"]].append(row["item"])
    with (tmp_path / "results.csv").open() as file:
        reported = {
            (r["model"], r["part"], r["metric"]): float(r["value"]) for r in csv.DictReader(file)
        }

    for model, cutoff in itertools.product(["pop", "idsr", "markov"], [10, 20]):
        asked = [
            (lists[model][user, query][:cutoff], target)
            for user in targets
            for query, target in enumerate(targets[user])
        ]
        plain = {
            "recall": mean(target in items for items, target in asked),
            "mrr": mean(
                1 / (items.index(target) + 1) if target in items else 0 for items, target in asked
            ),
            "ild": mean(
                sum(math.dist(genres[a], genres[b]) for a, b in itertools.combinations(items, 2))
                / math.comb(cutoff, 2)
                for items, _ in asked
            ),
        }
        assert {
            name: reported[model, "test", f"{name}_at_{cutoff}"] for name in plain
        } == pytest.approx(plain)
