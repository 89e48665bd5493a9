"""Figures on ML-1M that were published, or worked out independently of this code."""

import hashlib

import polars as pl
import pytest

from pipeline import api
from tests.examples import figure

pytestmark = pytest.mark.data

AUTHORS_FILES = {
    ("train",): "5177ff3a38fff46675e18dae401b8453b12184ce8d06f3198ee04e04f5480b78",
    ("validation",): "3398d79f53d2b9e74a01ab2ff5620b033b856296c9b1f77c5b0197c0d9bd5886",
    ("train", "validation"): "068d772fde1e3c187bc9b56dd22de3c3c559eb61c5258cf080dd4d50a46c1bac",
    ("test",): "5da5f1b9fa97264e3d908a03d38b40e9a0e939fa7f46a33e729dbc83eb377da6",
}
POP = {
    ("caser", 5): {
        "precision_at_1": 0.1280,
        "precision_at_5": 0.1113,
        "precision_at_10": 0.1011,
        "recall_at_1": 0.0050,
        "recall_at_5": 0.0213,
        "recall_at_10": 0.0375,
        "map": 0.0687,
        "list_map_at_10": 0.0533,
    },
    ("idsr", 20): {
        "recall_at_10": 0.0111,
        "mrr_at_10": 0.0034,
        "ild_at_10": 1.7959,
        "recall_at_20": 0.0230,
        "mrr_at_20": 0.0043,
        "ild_at_20": 1.9743,
    },
    ("leave-one-out", 5): {"recall_at_10": 0.0369, "ndcg_at_10": 0.0180},
}


def ml_1m(folder, protocol, least):
    (folder / "pop.toml").write_text(
        f'datasets = [{{ name = "ml-1m", min_user_events = {least}, min_item_events = {least} }}]\n'
        f'protocols = [{{ name = "{protocol}" }}]\nmodels = [{{ name = "pop" }}]'
    )
    return folder / "pop.toml"


def test_the_caser_split_is_the_authors_byte_for_byte(tmp_path, raw_dir):
    (path,) = api.split(ml_1m(tmp_path, "caser", 5), tmp_path)
    events = pl.read_parquet(path).sort(pl.col("user").cast(int), maintain_order=True)
    kept, numbers = set(events["item"]), {}
    for line in (raw_dir / "ml-1m" / "ratings.dat").read_text().splitlines():
        if (item := line.split("::")[1]) in kept:
            numbers.setdefault(item, len(numbers) + 1)
    for parts, expected in AUTHORS_FILES.items():
        rows = events.filter(pl.col("part").is_in(parts)).select("user", "item").iter_rows()
        text = "".join(f"{user} {numbers[item]} 1\n" for user, item in rows)
        assert hashlib.sha256(text.encode()).hexdigest() == expected, parts


@pytest.mark.parametrize(("protocol", "least"), POP)
def test_pop_gives_the_known_figures(tmp_path, mlflow_client, protocol, least):
    results = api.run(ml_1m(tmp_path, protocol, least))
    expected = POP[protocol, least]
    assert {name: round(figure(results, "pop", name), 4) for name in expected} == expected
    queries = results.lists().filter(rank=1).collect().height
    assert queries == (96_882 if protocol == "idsr" else 6_040)
