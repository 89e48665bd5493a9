import ast
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_no_two_classes_share_a_name():
    """But for each plug-in's `Settings`, which is nested in it."""
    homes = defaultdict(list)
    for path in (ROOT / "pipeline").rglob("*.py"):
        for node in ast.parse(path.read_bytes()).body:
            if isinstance(node, ast.ClassDef):
                homes[node.name].append(path.relative_to(ROOT).as_posix())
    assert "Split" in homes
    assert {name: paths for name, paths in homes.items() if len(paths) > 1} == {}


def test_the_architecture_page_places_every_entry():
    page = (ROOT / "docs" / "reference/architecture.md").read_text(encoding="utf-8")
    entries = [path.name for path in (ROOT / "pipeline").iterdir() if path.name[0] not in "_."]
    assert "ledger" in entries
    assert [name for name in entries if f"`{name}`" not in page and name != "py.typed"] == []
