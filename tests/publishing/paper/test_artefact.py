import ast
import getpass
import platform
from pathlib import Path

import pytest

from pipeline.publishing.paper.artefact.anonymity import giveaways, texts_of_code, without_prose
from pipeline.publishing.paper.artefact.relocation import relocate_data
from pipeline.store.imports import Source


@pytest.mark.parametrize(
    ("code", "found"),
    [
        ("'/usr/lab/x.npy'", "/usr/lab/x.npy"),
        ("f'saved to /Users/someone/{x}'", "/Users/someone/{x}"),
        ("b'~/runs'", "~/runs"),
        (r"r'C:\Users\someone'", r"C:\Users\someone"),
        ("'write to a.b@example.org'", "a.b@example.org"),
        ("'s3://our-lab/x'", "s3://our-lab/x"),
        ("'Lovelace_net'", "Lovelace"),
        ("'on engine-7'", "engine-7"),
        ("f'{folder}/usr/x', 'a/usr/b', '1/2/3', 'lovelaces', 'a @ b.T', 'ndcg@10'", None),
    ],
)
def test_what_could_tell_who_the_author_is(code, found, monkeypatch):
    monkeypatch.setattr(getpass, "getuser", lambda: "lovelace")
    monkeypatch.setattr(platform, "node", lambda: "engine-7.example.org")
    texts = [("it", text) for _, text in texts_of_code(ast.parse(code))]
    assert list(giveaways(texts)) == [f"it holds '{found}'"] * bool(found)


def test_code_that_is_only_prose_still_compiles():
    text = '"""Ada."""\nclass A:\n    """Ada."""\ndef f():\n    "Ada"\n    return 1 if A else "x"\n'
    stripped = ast.unparse(without_prose(Source("a", Path("a.py"), text.encode())))
    exec(stripped, names := {})
    assert "Ada" not in stripped and names["f"]() == 1


def test_data_keeps_its_place_inside_the_folder_and_gets_one_there_if_outside(tmp_path):
    (tmp_path / "encoder").mkdir()
    parts = {"train": "~/a/x.csv", "validation": "../b/x.csv", "test": "s3://lab/c=1/d/*/e.csv"}
    items = {"path": f"{tmp_path}/paper/in/items.csv", "text_model": str(tmp_path / "encoder")}
    candidates = {"path": "/mnt/ada/negatives.txt"}
    document = {
        "datasets": [{"name": "shop", "parts": parts, "items": items}],
        "protocols": [{"name": "given", "candidates": candidates}],
    }
    relocate_data(document, tmp_path / "paper")
    assert items == {"path": "in/items.csv", "text_model": "./data/shop/encoder"}
    assert len({*parts.values()}) == 3
    assert parts["train"] == "data/shop/x.csv" and parts["test"].endswith("/c=1/*/e.csv")
    assert candidates == {"path": "data/given/negatives.txt"}
