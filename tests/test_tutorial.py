import re
import subprocess
import sys

from pipeline import api
from tests.documents import DOCS, write_files_of
from tests.examples import figure


def test_the_tutorial_ends_in_the_leaderboard_that_it_shows(tmp_path, mlflow_client):
    page = (DOCS / "reference/tutorial.md").read_text(encoding="utf-8")
    write_files_of("reference/tutorial.md", tmp_path)
    subprocess.run([sys.executable, "make_purchases.py"], cwd=tmp_path, check=True)
    subprocess.run(["sh", "-c", re.search("^printf .*", page, re.M)[0]], cwd=tmp_path, check=True)

    results = api.run(tmp_path / "shop.toml")
    assert not results.failures
    assert results.leaderboards[0].rows[0].model == "NextItem"
    for model in ("NextItem", "item-knn", "pop"):
        ndcg, recall = (figure(results, model, f"{name}_at_10") for name in ("ndcg", "recall"))
        assert f"| {model} | {ndcg:.4f} | {recall:.4f} |" in page
