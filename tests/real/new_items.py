"""Amazon Beauty with a tenth of its items taken out of training: `sasrec` with and without text.

python -m tests.real.new_items FOLDER EPOCHS, with the extra [text] and SEQBENCH_RAW_DIR.
"""

import os
import sys
from pathlib import Path

import numpy as np
import polars as pl

from pipeline import api
from pipeline.data.split_files import SplitFiles
from pipeline.evaluation.ranking_files import read_ranking
from pipeline.evaluation.statistics import Sample

BENCHMARK = """
seeds = [0, 1, 2]

[[datasets]]
name = "beauty"
parts = { train = "train.csv", validation = "validation.csv", test = "test.csv" }
items = { path = "items.csv", text = ["title"] }

[[protocols]]
name = "given"
ties = "source"
"""
MODEL = """
[[models]]
name = "sasrec"
label = "{label}"
vectors = {vectors}
epochs = {epochs}
"""


def write_parts(source, folder):
    """Each user's last event is the test, and the one before it the validation."""
    # Without the ASIN, whose order is that of a day's events.
    items = pl.read_csv(source / "items.csv.gz").select("item", "title")
    items.write_csv(folder / "items.csv")
    held_out = np.random.default_rng(0).permutation(items["item"].to_numpy())[: len(items) // 10]
    events = pl.read_csv(source / "events.csv.gz").sort("user", "time", maintain_order=True)
    back = (pl.len() - pl.int_range(pl.len())).over("user")
    events.filter(back > 2, ~pl.col("item").is_in(held_out)).write_csv(folder / "train.csv")
    events.filter(back == 2).write_csv(folder / "validation.csv")
    events.filter(back == 1).write_csv(folder / "test.csv")
    return held_out.astype(str).tolist()


def main(folder, epochs):
    folder.mkdir(parents=True, exist_ok=True)
    held_out = write_parts(Path(os.environ["SEQBENCH_RAW_DIR"], "logs", "amazon-beauty"), folder)
    models = [
        MODEL.format(label=label, vectors=vectors, epochs=epochs)
        for label, vectors in (("text", "true"), ("ids", "false"))
    ]
    (folder / "new-items.toml").write_text("".join([BENCHMARK, *models]))
    run = api.run(folder / "new-items.toml")
    assert not run.failures, run.failures

    files = SplitFiles(run.results[0].sources["split"])
    log, queries = files.split.log, files.split.queries["test"]
    is_held_out = files.items["id"].is_in(held_out).to_numpy()
    assert not is_held_out[files.split.fitted("test").items].any()
    new = is_held_out[queries.targets]
    after_new = is_held_out[log.items[log.offsets[queries.users] + queries.lengths - 1]]
    hits = {"text": [], "ids": []}
    for result in run.results:
        hits[result.cell.model].append(read_ranking(result.answers, "test").ranks <= 10)

    items = files.split.task.items
    print(f"Recall@10 among {items:,} items; chance is {10 / items:.5f}")
    groups = {"held out": new, "others": ~new, "others, after no held-out item": ~new & ~after_new}
    for name, chosen in groups.items():
        sides = [np.array(hits[label], float)[:, chosen] for label in hits]
        text, ids = (Sample.of(queries.users[chosen], side) for side in sides)
        gain = text.minus(ids)
        print(
            f"{name}: {chosen.sum():,} queries; text {text.mean:.4f} ± {text.margin:.4f}, "
            f"ids {ids.mean:.4f}; difference {gain.mean:+.4f} ± {gain.margin:.4f}; "
            f"by seed {[side.mean(1).round(4).tolist() for side in sides]}"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
