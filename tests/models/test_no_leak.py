"""With its weights fixed, no model's scores for a query depend on its targets or on what follows.

Each log goes from its file through a real split, once as it is and once with another future.
"""

import random
from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
import pytest

from pipeline.data.split import PARTS, Split
from pipeline.definition import plugins
from pipeline.training.events import Events
from pipeline.training.loop import build
from pipeline.training.ranker import rank
from tests.examples import START
from tests.protocols.splits import catalogue, split_with
from tests.splits import CPU, fit

USERS, ITEMS, NEW_ITEMS, INSTANTS = 24, 20, 3, 24
STEP = 1000  # Seconds between instants. A changed time stays before the next one.
# Swapping these leaves the targets, and so the cuts, where they were.
OTHER_KIND = {"view": "click", "click": "view", "buy": "cart", "cart": "buy"}
TARGETS = 'target_kinds = ["buy", "cart"]\n'
CUTS = "validation_from = 2023-11-15T02:40:00Z\ntest_from = 2023-11-15T03:46:40Z\n"  # 16 and 20.
DATASET = """items = { path = "items.csv", attributes = ["genre"], vectors = \
{ path = "vectors.parquet", column = "embedding" } }"""
SMALL = {"codes": 8, "dim": 8, "channels": 8, "layers": 1, "epochs": 1, "batch_size": 128}
PROTOCOLS = {
    "last target": ("leave-one-out", TARGETS),
    "each event": ("idsr", ""),
    "whole part": ("global-time", f'{TARGETS}{CUTS}queries = "whole-part"\nseen = "hidden"'),
    "each basket": ("global-time", f'{TARGETS}{CUTS}queries = "each-event"\nties = "together"'),
}


@dataclass(frozen=True)
class Futures:
    """Two splits that agree on all before the `chosen` queries, one of each user who has any."""

    splits: list[Split]
    chosen: list[dict]  # For each split, the queries by part.

    def answers(self, model, peek=0, **options):
        for split, chosen in zip(self.splits, self.chosen, strict=True):
            events = Events(split.log, split.task, CPU)
            asked = (replace(one, lengths=one.lengths + peek) for one in chosen.values())
            yield [rank(model, events, one, split.task.items, **options) for one in asked]


def shop(folder, rng):
    ids = [f"i{n}" for n in range(ITEMS + NEW_ITEMS)]
    pl.DataFrame({"item": ids, "genre": rng.choices("xyz", k=len(ids))}).write_csv(
        folder / "items.csv"
    )
    vectors = [[rng.gauss(0, 1) for _ in range(4)] for _ in ids]
    pl.DataFrame({"item": ids, "embedding": vectors}).write_parquet(folder / "vectors.parquet")
    return [
        (f"u{user}", item, at * STEP, rng.choice(list(OTHER_KIND)), f"s{at // 3}", rng.random())
        for user in range(USERS)
        for at in sorted(rng.sample(range(INSTANTS), 16))
        for item in rng.sample(ids[:ITEMS], rng.choice([1, 1, 2]))
    ]


def another_future(files, lengths, rng):
    """Everything about a user's events differs, from the end of their chosen history on."""
    rows, together, known = [], files.protocol["ties"] == "together", catalogue(files)[:ITEMS]
    for (user,), events in files.scan().collect().group_by("user", maintain_order=True):
        for place, event in enumerate(events.iter_rows(named=True)):
            time = round(event["time"].timestamp()) - START
            row = (user, event["item"], time, event["kind"], event["session"], event["value:price"])
            if place >= lengths.get(user, len(events)):
                item = rng.choice([one for one in known if one != event["item"]])
                if event["part"] == "test" and files.output.info["instants"]:
                    item = rng.choice([item, item, "unknown", f"i{ITEMS}"])
                later = time + (7 if together else 1 + place)
                price = rng.choice(["", 1e6])
                row = (user, item, later, OTHER_KIND[event["kind"]], f"other{place}", price)
            rows.append(row)
        if user in lengths and files.protocol["target_kinds"]:
            rows.append((user, known[0], INSTANTS * STEP, "view", "added", 1))
    return rows


def asked(files, part):
    queries = files.split.queries[part]
    return list(zip(files.users["id"][queries.users], queries.lengths.tolist(), strict=True))


_MADE = {}


@pytest.fixture(params=PROTOCOLS)
def futures(request, tmp_path):
    if request.param not in _MADE:
        rng, protocol = random.Random(request.param), PROTOCOLS[request.param]
        first = split_with(tmp_path, shop(tmp_path, rng), *protocol, dataset=DATASET)
        options = defaultdict(list)
        for user, length in (query for part in PARTS for query in asked(first, part)):
            options[user].append(length)
        lengths = {user: rng.choice(some) for user, some in options.items()}
        rows = another_future(first, lengths, rng)
        both = [first, split_with(tmp_path, rows, *protocol, dataset=DATASET)]
        assert catalogue(both[0]) == catalogue(both[1])
        chosen = [{}, {}]
        for files, queries in zip(both, chosen, strict=True):
            for part in PARTS:
                own = np.flatnonzero([query in lengths.items() for query in asked(files, part)])
                queries[part] = files.split.queries[part].take(own)
            assert sum(map(len, queries.values())) == len(lengths) > USERS // 2
        _MADE[request.param] = Futures([files.split for files in both], chosen)
    return _MADE[request.param]


def trained(name, split):
    kind = plugins.load("model", name)
    settings = {key: value for key, value in SMALL.items() if key in kind.Settings.model_fields}
    weights = fit(kind, replace(split, refit=False), **settings).weights["validation"]
    return build(kind, kind.Settings(**settings), split.task, weights, CPU)


@pytest.mark.parametrize("name", plugins.files("model"))
def test_another_future_changes_no_score(name, futures):
    model = trained(name, futures.splits[0])
    for by_score in {False, model.scores_catalogue}:
        for one, other in zip(*futures.answers(model, by_score=by_score), strict=True):
            np.testing.assert_array_equal(one.lists, other.lists)
            np.testing.assert_array_equal(one.scores, other.scores)


def test_a_model_that_read_one_event_more_would_be_caught(futures):
    model = trained("sasrec", futures.splits[0])
    for one, other in zip(*futures.answers(model, peek=1), strict=True):
        assert (one.scores != other.scores).any(axis=1).all()
