"""Deskdrop's likes, predicted by `sasrec` from every kind of event and from likes alone.

python -m tests.real.other_kinds FOLDER, with SEQBENCH_RAW_DIR.
"""

import os
import sys
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl

from pipeline import api
from pipeline.data.split_files import SplitFiles
from pipeline.evaluation.ranking_files import read_ranking
from pipeline.evaluation.statistics import Sample

METRICS = ("ndcg_at_10", "recall_at_10")
# With no cold filter and the same two instants, both sides have the same targets.
DATASET = """
[[datasets]]
name = "{name}"
path = "{path}"
min_user_events = 1
min_item_events = 1
{where}
[datasets.columns]
user = "personId"
item = "contentId"
time = "timestamp"
kind = "eventType"
session = "sessionId"
"""
PROTOCOL_AND_MODEL = """
[[protocols]]
name = "global-time"
queries = "whole-part"
target_kinds = ["LIKE"]
validation_from = {}
test_from = {}

[[models]]
name = "sasrec"
"""
SIDES = {"all-kinds": "", "likes": 'where = { eventType = "LIKE" }'}


def reached(result):
    """The targets of the users who were asked, and whether any model could list each."""
    files = SplitFiles(result.sources["split"])
    queries = files.split.queries["test"]
    targets = pl.DataFrame(
        {
            "user": files.users["id"].gather(queries.users[queries.query_of_target]),
            "item": files.items["id"].gather(queries.targets),
            "reachable": np.isfinite(read_ranking(result.answers, "test").ranks),
        }
    )
    return targets.sort("user", "item")


def sample(results, users, metric):
    """A user who was not asked is a miss."""
    seeds = []
    for result in results:
        asked = pl.read_parquet(result.path("scored", "queries.parquet")).filter(part="test")
        seeds.append(users.to_frame().join(asked, "user", "left", maintain_order="left")[metric])
    return Sample.of(np.arange(len(users)), np.array([one.fill_null(0) for one in seeds]))


def main(folder):
    path = Path(os.environ["SEQBENCH_RAW_DIR"], "logs", "deskdrop", "users_interactions.csv.gz")
    events = pl.read_csv(path, schema_overrides={"personId": pl.String, "contentId": pl.String})
    cuts = [int(events["timestamp"].quantile(share)) for share in (0.8, 0.9)]
    instants = [datetime.fromtimestamp(cut, UTC).isoformat() for cut in cuts]
    datasets = [DATASET.format(name=name, path=path, where=where) for name, where in SIDES.items()]
    folder.mkdir(parents=True, exist_ok=True)
    tables = ["seeds = [0, 1, 2]", *datasets, PROTOCOL_AND_MODEL.format(*instants)]
    (folder / "other-kinds.toml").write_text("\n".join(tables))
    run = api.run(folder / "other-kinds.toml")
    assert not run.failures, run.failures

    tested = events.filter(pl.col("timestamp") >= cuts[1], eventType="LIKE")
    likes = tested.select(user="personId", item="contentId").unique().sort("user", "item")
    sides = {name: [one for one in run.results if one.cell.dataset == name] for name in SIDES}
    targets = {name: reached(results[0]) for name, results in sides.items()}
    for own in targets.values():
        assert own.drop("reachable").equals(likes.join(own, "user", "semi").sort("user", "item"))
    both = targets["likes"].join(targets["all-kinds"], "user", "semi")

    print("Cuts:", *instants)
    for title, wanted in {"Asked on both sides": both, "Everyone with a test like": likes}.items():
        users = wanted["user"].unique().sort()
        print(f"{title}: {len(users)} users, {len(wanted)} targets")
        for name, own in targets.items():
            reachable = own.join(wanted, "user", "semi")["reachable"].sum()
            print(f"  unreachable, {name}: {1 - reachable / len(wanted):.1%}")
        for metric in METRICS:
            every, alone = (sample(results, users, metric) for results in sides.values())
            gain = every.minus(alone)
            print(
                f"  {metric}: all kinds {every.mean:.4f}, likes {alone.mean:.4f}; "
                f"difference {gain.mean:+.4f} ± {gain.margin:.4f}"
            )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
