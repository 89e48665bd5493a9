import random
import sys
from collections import Counter
from dataclasses import replace

import mlflow.pyfunc
import numpy as np
import pytest

from pipeline.data.ranking import NO_ITEM
from pipeline.data.split import Candidates
from pipeline.data.split_files import SplitFiles
from pipeline.errors import SeqbenchError
from pipeline.evaluation.ranking_files import read_ranking
from pipeline.steps.pack import answers, pack
from tests.data.reading.samples import put
from tests.examples import DAY, START, walks, write_benchmark
from tests.recommender.packing import MINE, QUESTIONS, own_results, packed, saved
from tests.verdicts import CASER, LAST_EVENT, MARKOV, POP, scored, with_genres

pytestmark = pytest.mark.usefixtures("mlflow_client")


def asked(results, package, length=20):
    files = SplitFiles(results.results[0].sources["split"])
    return files, answers(results.job, package, files, files.split.queries["test"], length)


def next_week():
    """Other users in another order, new items among the old, and a user with only new items."""
    rng, rows = random.Random(1), []
    for user, item, time in walks(users=50, items=36, length=10, seed=5)[::-1]:
        if item != "i7":
            rows.append((user, item, time + rng.randrange(DAY)))
            rows += [(user, f"new{rng.randrange(3)}", rows[-1][2] - 9)] * (rng.random() < 0.3)
    fresh = ["new0", "new1", "new2", "i5"]
    return rows + [("fresh", item, START + step) for step, item in enumerate(fresh)]


@pytest.mark.parametrize("model", [CASER, 'name = "hstu"\nepochs = 1\ndim = 8\ngaps = true'])
def test_last_weeks_model_answers_todays_queries_as_it_would_serve_them(tmp_path, model):
    old = scored(write_benchmark(tmp_path, protocol=LAST_EVENT, models=[model]))
    package, served = packed(old), mlflow.pyfunc.load_model(saved(old, tmp_path / "saved"))
    today = scored(write_benchmark(tmp_path, next_week(), protocol=LAST_EVENT, models=[POP]))
    files, ranking = asked(today, package, 5)

    events, users = files.scan().collect(), files.query_ids("test")["user"]
    owns = [events.filter(user=user) for user in users]
    histories = [
        {"user": user, "items": own["item"][:-1].to_list(), "times": own["time"][:-1].to_list()}
        for user, own in zip(users, owns, strict=True)
    ]
    orders = served.predict(histories, {"k": 30})["items"].tolist()
    numbers = {item: number for number, item in enumerate(files.items["id"])}
    assert ranking.lists.tolist() == [[numbers.get(i, NO_ITEM) for i in row[:5]] for row in orders]
    targets = [own["item"][-1] for own in owns]
    ranks = [o.index(t) + 1 if t in o else np.inf for o, t in zip(orders, targets, strict=True)]
    assert ranking.complete and ranking.ranks.tolist() == ranks

    assert (
        (ranking.lists == NO_ITEM).any()
        and np.isinf(ranks).any()
        and 5 < min(set(ranks) - {*range(6)}) < 31
    )
    trained = SplitFiles(old.results[0].sources["split"]).scan().collect().filter(part="train")
    counts = Counter(trained["item"])
    assert [counts[i] for i in orders[users.index_of("fresh")]] == sorted(counts.values())[::-1]


def test_a_query_is_answered_from_its_own_candidates_also_without_a_history(tmp_path):
    package = packed(scored(write_benchmark(tmp_path, protocol=LAST_EVENT, models=[MARKOV])))
    today = scored(write_benchmark(tmp_path, next_week(), protocol=LAST_EVENT, models=[POP]))
    files, whole = asked(today, package, 30)
    queries, odd = files.split.queries["test"], np.arange(1, files.split.task.items, 2)
    candidates = Candidates(np.arange(len(queries) + 1) * len(odd), np.tile(odd, len(queries)))
    narrow = answers(today.job, package, files, replace(queries, candidates=candidates), 3)
    assert narrow.lists.tolist() == [row[np.isin(row, odd)][:3].tolist() for row in whole.lists]
    assert np.isinf(narrow.ranks[queries.targets % 2 == 0]).all()


def test_it_runs_its_own_code_and_leaves_nothing_behind(tmp_path):
    results = own_results(tmp_path)
    package, stored = packed(results), read_ranking(results.results[0].sources["ranked"], "test")
    put(tmp_path, "parts/reach.py", "REACH = 5")
    put(tmp_path, "steps.txt", "7")

    def loaded():
        return {name: one for name, one in sys.modules.items() if name.startswith("seqbench_")}

    before, path = loaded(), list(sys.path)
    np.testing.assert_equal(vars(asked(results, package)[1]), vars(stored))
    assert (loaded(), sys.path) == (before, path)

    put(tmp_path, "parts/reach.py", "REACH = 1")
    put(tmp_path, "steps.txt", "1")
    served = mlflow.pyfunc.load_model(saved(results, tmp_path / "saved"))
    before = loaded()
    asked(results, package)
    assert loaded() == before and len(served.predict(QUESTIONS)) == 2


def test_the_packed_codes_refusals_are_ours(tmp_path):
    model = MARKOV + '\nrerank = { name = "mmr", candidates = 20 }'
    results = scored(with_genres(tmp_path, models=[model]))
    with pytest.raises(SeqbenchError, match="20 items are re-ranked"):
        asked(results, packed(results), 21)


def test_a_file_that_was_not_declared_is_named(tmp_path):
    own_results(tmp_path)
    put(tmp_path, "mine.py", MINE.replace('data_files = ("steps.txt",)', ""))
    results = scored(tmp_path / "shop.toml")
    with pytest.raises(SeqbenchError, match=r"data_files.*steps\.txt"):
        asked(results, packed(results))


def test_the_key_follows_the_length_the_reranker_and_the_weights(tmp_path):
    models = [
        f'{MARKOV}\nlabel = "{w}"\nrerank = {{ name = "mmr", relevance_weight = {w} }}'
        for w in (0.3, 0.6)
    ]
    results = scored(with_genres(tmp_path, models=[MARKOV, *models, POP]))
    refs = [
        pack(results.job, model.name, length, result.sources).ref
        for model, result in zip(results.job.benchmark.models, results.results, strict=True)
        for length in (10, 10, 20)
    ]
    assert len(set(refs)) == 8


def test_only_weights_of_format_1_are_packed_with_other_code_than_trained_them(tmp_path):
    results = own_results(tmp_path)
    sources = results.results[0].sources
    put(tmp_path, "parts/reach.py", "REACH = 5")
    with pytest.raises(SeqbenchError, match="not what it was trained with"):
        pack(results.job, "mine.py:Ahead", 10, sources)
    sources["trained"].recipe["model"] = sources["trained"].info.pop("model")
    assert pack(results.job, "mine.py:Ahead", 10, sources).info["length"] == 10
