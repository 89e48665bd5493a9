"""ML-100K saved in each format that users bring gives the built-in dataset's split."""

import gzip

import polars as pl
import pytest

from pipeline.data.split_files import SplitFiles
from pipeline.definition.benchmark import load_benchmark
from pipeline.definition.plan import plan_splits
from pipeline.steps.job import Job
from pipeline.steps.walking import walk

pytestmark = pytest.mark.data
ISO = pl.from_epoch("time").dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo")


def splits(folder, datasets):
    tables = ['[[datasets]]\nname = "ml-100k"']
    tables += [f'[[datasets]]\nname = "{name}"\n{keys}' for name, keys in datasets.items()]
    (folder / "formats.toml").write_text(
        "\n".join([*tables, '[[protocols]]\nname = "caser"\nties = "source"'])
    )
    job = Job(load_benchmark(folder / "formats.toml"))
    steps = plan_splits(job.benchmark)
    done = walk(job, steps)
    assert not done.failures
    outputs = {steps[one].place[0]: job.store.get(done.refs[one]) for one in steps.ids("split")}
    return {name: SplitFiles(output) for name, output in outputs.items()}


@pytest.fixture
def ratings(raw_dir):
    columns = ["user", "item", "rating", "time"]
    return pl.read_csv(
        raw_dir / "ml-100k" / "u.data", separator="\t", has_header=False, new_columns=columns
    )


def test_formats_with_times(tmp_path, raw_dir, ratings):
    ratings.write_csv(tmp_path / "a.csv")
    ratings.with_columns(ISO).write_csv(tmp_path / "a.tsv", separator="\t")
    milliseconds = ratings.with_columns(pl.col("time") * 1000).write_csv()
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(milliseconds.encode(), 1))
    (tmp_path / "a.tsv.gz").write_bytes(gzip.compress((tmp_path / "a.tsv").read_bytes(), 1))
    ratings.with_columns(ISO).write_parquet(tmp_path / "a.parquet")
    ratings.write_ndjson(tmp_path / "a.jsonl")
    european = ratings.with_columns(pl.from_epoch("time").dt.strftime("%d.%m.%Y %H:%M:%S"))
    saved = european.rename(str.title).write_csv(separator=";", line_terminator="\r\n")
    (tmp_path / "saved.csv").write_bytes(f"\ufeffRatings;;;\r\n;;;\r\n{saved};;;\r\n".encode())
    (tmp_path / "parts").mkdir()
    for number, part in enumerate(ratings.iter_slices(9000)):
        part.write_parquet(tmp_path / "parts" / f"part-{number}.parquet")

    names = ["a.csv", "a.tsv", "a.csv.gz", "a.tsv.gz", "a.parquet", "a.jsonl", "saved.csv", "parts"]
    datasets = {name: f'path = "{name}"' for name in names}
    atomic = raw_dir / "samples" / "recbole"
    items = f"{{ path = '{atomic}/ml-100k.item', attributes = ['class'] }}"
    found = splits(
        tmp_path,
        datasets
        | {
            "pattern": 'path = "parts/*.parquet"',
            "headless": f"path = '{raw_dir}/ml-100k/u.data'\ncolumns = {{user=1, item=2, time=4}}",
            "recbole": f"path = '{atomic}'\nitems = {items}",
        },
    )
    built_in = found.pop("ml-100k")
    assert len(built_in.scan().collect()) == 99_287
    for name, files in found.items():
        assert files.scan().collect().equals(built_in.scan().collect()), name
    # The fingerprint covers attributes too, and only the RecBole files bring the genres.
    assert found.pop("recbole").output.digest == built_in.output.digest
    assert len({files.output.digest for files in found.values()}) == 1


def test_formats_without_times(tmp_path, ratings):
    ordered = ratings.sort("user", "time", maintain_order=True)
    ordered.select("user", "item", 1).write_csv(
        tmp_path / "pairs.txt", separator=" ", include_header=False
    )
    lines = ordered.group_by("user", maintain_order=True).agg("item").rows()
    (tmp_path / "sequences.txt").write_text(
        "".join(" ".join(map(str, [user, *items])) + "\n" for user, items in lines)
    )
    forms = ("pairs", "sequences")
    found = splits(tmp_path, {form: f'path = "{form}.txt"\nformat = "{form}"' for form in forms})
    tables = [
        one.scan().collect().drop("time").sort("user", maintain_order=True)
        for one in found.values()
    ]
    assert tables[0].equals(tables[1])
    assert tables[0].equals(tables[2])
