"""Runs among candidates: their figures, and the names that set those apart."""

import math
import random
from collections import Counter

import polars as pl
import pytest

from pipeline import api
from pipeline.data.split_files import SplitFiles
from pipeline.definition.benchmark import load_benchmark
from pipeline.errors import SeqbenchError
from pipeline.evaluation.ranking_files import read_ranking
from pipeline.store.result import COSTS
from tests.data.reading.samples import put
from tests.documents import write_files_of
from tests.examples import DAY, START, figure, walks, write_benchmark
from tests.verdicts import LAST_EVENT, MARKOV, POP, run_without, runs, scored, with_genres
from tests.verdicts import without_charts as without_charts

SAMPLED = f"{LAST_EVENT}\ncandidates = {{ sampled = 14 }}"
CONSTANT = """
import torch
from pipeline.models import Model

class Constant(Model):
    def score(self, history):
        return torch.zeros(len(history), self.task.items)
"""


def skewed(users=300):
    """The popular items come first in the file, and so have the lowest numbers."""
    rng, items = random.Random(0), range(200)
    return [
        (f"u{user}", f"i{item}", START + step * DAY)
        for user in range(users)
        for step, item in enumerate(
            dict.fromkeys(rng.choices(items, [1 / (n + 1) for n in items], k=9))
        )
    ]


def test_figures_equal_a_plain_count_and_equal_scores_give_chance(tmp_path):
    put(tmp_path, "flat.py", CONSTANT)
    path = write_benchmark(
        tmp_path,
        skewed(),
        protocol=f'{LAST_EVENT}\nties = "source"\ncandidates = {{ sampled = 49 }}',
        models=[POP, 'name = "flat.py:Constant"'],
        top='metrics = ["hr_at_10", "map"]',
    )
    results = run_without(("audit", "announce"), path)
    events, candidates = map(pl.read_parquet, api.split(path, tmp_path / "out"))
    counts = Counter(events.filter(part="train")["item"])
    for part in ("validation", "test"):
        ranks = []
        for user, target in events.filter(part=part).select("user", "item").rows():
            own = candidates.filter(user=user, part=part)["item"].to_list()
            assert len(own) == 50
            ranks.append(sorted(own, key=lambda item: -counts[item]).index(target) + 1)
        expected = {
            "hr_at_10": [rank <= 10 for rank in ranks],
            "ndcg_at_10": [(rank <= 10) / math.log2(rank + 1) for rank in ranks],
            "mrr_at_20": [(rank <= 20) / rank for rank in ranks],
            "map": [1 / rank for rank in ranks],
        }
        for name, values in expected.items():
            found = figure(results, "pop", f"sampled_{name}", part)
            assert found == pytest.approx(sum(values) / len(values))
    assert figure(results, "pop", "sampled_hr_at_10") > 0.5
    assert figure(results, "Constant", "sampled_hr_at_10") == pytest.approx(10 / 50, abs=0.06)


def test_every_figure_says_that_it_is_sampled(tmp_path, mlflow_client):
    models = [f'{MARKOV}\nrerank = {{ name = "mmr" }}', 'name = "idsr"\nepochs = 1\ndim = 8']
    gate = 'gate = { metric = "recall_at_10" }'
    path = with_genres(tmp_path, protocol=SAMPLED, models=models, top=gate)
    results = api.run(path, out=tmp_path / "out")
    assert not results.failures
    names = {*results.table["metric"], *results.groups["metric"]}
    names |= {n[5:] for run in runs(mlflow_client) for n in run.data.metrics if n[:5] == "test/"}
    assert {name for name in names if not name.startswith("sampled_")} == set(COSTS)
    assert results.verdicts[0].champion.metric == "sampled_ndcg_at_10"
    for file in ("report.html", "leaderboard.md", "leaderboard.tex"):
        assert "among 14 negatives drawn uniformly" in (tmp_path / "out" / file).read_text()

    files = SplitFiles(results.results[0].sources["split"])
    lists = results.lists().collect()
    assert lists.join(files.candidates("test"), ["user", "item"], "anti").is_empty()
    assert len(lists) == 2 * 40 * 15
    assert results.outputs("audit")[0].info["figures"]["Test"]["Negatives a query: most"] == 14


@pytest.mark.parametrize(
    ("protocol", "metric", "meant"),
    [
        (SAMPLED, "ndcg_at_10", "sampled_ndcg_at_10"),
        (LAST_EVENT, "sampled_ndcg_at_10", "ndcg_at_10"),
    ],
)
def test_a_published_figure_of_the_other_sort_is_refused(tmp_path, protocol, metric, meant):
    paper = 'dataset = "shop", protocol = "leave-one-out", source = "A paper"'
    top = f"published = [{{ {paper}, figures.pop.{metric} = 0.5 }}]"
    with pytest.raises(SeqbenchError, match=f"Did you mean '{meant}'"):
        load_benchmark(write_benchmark(tmp_path, protocol=protocol, top=top))


def test_another_tool_ranks_the_exported_candidates(tmp_path, mlflow_client):
    path = write_benchmark(tmp_path, protocol=SAMPLED, top='metrics = ["map"]')
    events, candidates = map(pl.read_parquet, api.split(path, tmp_path / "out"))
    targets = events.filter(part="test").select("user", "item", is_target=True)
    lists = candidates.filter(part="test").join(targets, ["user", "item"], "left")
    lists = lists.sort("is_target").with_columns(rank=pl.int_range(1, pl.len() + 1).over("user"))
    lists.write_csv(tmp_path / "lists.csv")
    results = api.score(path, tmp_path / "lists.csv", "last")
    assert figure(results, "last", "sampled_map") == pytest.approx(1 / 15)

    seen = events.filter(user="u0")["item"][0]
    put(tmp_path, "lists.csv", f"user,item,rank\nu0,{seen},1\n")
    (why,) = api.score(path, tmp_path / "lists.csv", "whole").failures.values()
    assert f"line 2, column 'item': '{seen}' is no candidate" in why

    api.split(write_benchmark(tmp_path, protocol=LAST_EVENT), tmp_path / "out")
    assert [one.name for one in (tmp_path / "out/shop").iterdir()] == ["leave-one-out.parquet"]


def test_rolling_fits_answer_from_the_dates_candidates(tmp_path):
    rolling = 'name = "rolling"\ntest_days = 1\ncandidates = { sampled = 5 }'
    results = scored(write_benchmark(tmp_path, walks(), protocol=rolling, models=[MARKOV]))
    (result,) = results.results
    listed = results.lists().select("user", "query", "item").collect()
    assert sorted(listed.rows()) == sorted(
        SplitFiles(result.sources["split"]).candidates("test").rows()
    )
    assert result.metrics["test"]["sampled_ndcg_at_10"] == 1


@pytest.mark.data
def test_lastfms_negatives_rank_pop_as_its_two_files_say(tmp_path, raw_dir):
    def lines(name):
        rows = map(str.split, (raw_dir / "lastfm" / name).read_text().splitlines())
        return {user: items for user, *items in rows}

    text = write_files_of("reference/protocols.md", tmp_path)["lastfm.toml"]
    put(tmp_path, "lastfm.toml", text.replace("sasrec", "pop").replace("0, 1, 2", "0"))
    (tmp_path / "LastFM_sample.txt").symlink_to(raw_dir / "lastfm" / "LastFM_sample.txt")
    (result,) = scored(tmp_path / "lastfm.toml").results
    events, negatives = lines("LastFM.txt"), lines("LastFM_sample.txt")
    counts = Counter(item for items in events.values() for item in items[:-2])
    users = SplitFiles(result.sources["split"]).query_ids("test")["user"]
    assert len(users) == len(events) == 1090
    for user, rank in zip(users, read_ranking(result.answers, "test").ranks, strict=True):
        own, others = counts[events[user][-1]], [counts[item] for item in negatives[user]]
        assert sum(n > own for n in others) < rank <= sum(n >= own for n in others) + 1
