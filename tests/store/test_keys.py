import importlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import pipeline
from pipeline.definition import plugins
from pipeline.errors import SeqbenchError
from pipeline.store import keys
from pipeline.store.imports import module_file
from tests.data.reading.samples import put

ROOT = Path(pipeline.__file__).parents[1]


def source_files(modules):
    code = keys._Code.of(modules)
    return {source.path for source in code.sources} | code.sql_files


def load(folder, name="mine.py:Mine"):
    return plugins.load("model", name, folder)


def key(folder, name="mine.py:Mine"):
    return keys.source_digest([load(folder, name).__module__])


def write(folder, files):
    for name, content in files.items():
        put(folder, name, content)


def reading(statement, value):
    """A class that runs `statement` only when asked for its value."""
    return f"class Mine:\n def value():\n  {statement}\n  return {value}\n"


@pytest.mark.parametrize(
    ("mine", "edited", "others"),
    [
        (reading("import a", "a.X"), "a.py", {}),
        (reading("import a as b", "b.X"), "a.py", {}),
        (reading("from a import X", "X"), "a.py", {}),
        (reading("from .a import X", "X"), "a.py", {}),
        (reading("from . import a", "a.X"), "a.py", {}),
        (reading("from b import X", "X"), "a.py", {"b.py": "import mine\nfrom a import X"}),
        (reading("import p.q.a", "p.q.a.X"), "p/q/a.py", {}),
        (reading("import p.a", "p.X"), "p/__init__.py", {"p/a.py": ""}),
        (reading("from p import a", "a.X"), "p/a.py", {"p/__init__.py": ""}),
        (reading("from p import X", "X"), "p/a.py", {"p/__init__.py": "from .a import X"}),
        (reading("from p.q.b import X", "X"), "p/a.py", {"p/q/b.py": "from ..a import X"}),
        ("from p import *\n" + reading("0", "a.X"), "p/a.py", {"p/__init__.py": "__all__=['a']"}),
        ("from b import Mine", "a.py", {"b.py": reading("import a", "a.X")}),
    ],
)
def test_an_edit_that_the_code_can_reach_changes_the_key_and_the_code(
    tmp_path, mine, edited, others
):
    write(tmp_path, {"mine.py": mine, edited: "X = 1"} | others)
    before, first = key(tmp_path), load(tmp_path)
    facts = (tmp_path / edited).stat()
    put(tmp_path, edited, "X = 2")
    os.utime(tmp_path / edited, ns=(facts.st_atime_ns, facts.st_mtime_ns))
    assert key(tmp_path) != before
    assert load(tmp_path).value() == 2
    # What was loaded before the edit keeps its code, and so its key.
    assert (first.value(), keys.source_digest([first.__module__])) == (1, before)


def test_the_key_ignores_other_files_and_where_the_folder_is(tmp_path):
    files = {"mine.py": reading("import a", "a.X"), "a.py": "X = 1"}
    write(tmp_path / "one", files)
    write(tmp_path / "two", files | {"other.py": "X = 2", "torch/notes.txt": ""})
    assert key(tmp_path / "one") == key(tmp_path / "two")
    covered = source_files([load(tmp_path / "two").__module__])
    assert {path.name for path in covered} == {"mine.py", "a.py"}


def test_swapping_two_helpers_changes_the_key(tmp_path):
    mine = {"mine.py": reading("import a, b", "a.X - b.X")}
    write(tmp_path / "one", mine | {"a.py": "X = 1", "b.py": "X = 2"})
    write(tmp_path / "two", mine | {"a.py": "X = 2", "b.py": "X = 1"})
    assert key(tmp_path / "one") != key(tmp_path / "two")
    assert (load(tmp_path / "one").value(), load(tmp_path / "two").value()) == (-1, 1)
    assert "a" not in sys.modules


def test_a_file_that_changes_a_class_it_imports_is_covered(tmp_path):
    write(tmp_path, {"mine.py": "from a import Mine\nMine.x = 1", "a.py": "class Mine: ..."})
    before = key(tmp_path)
    put(tmp_path, "mine.py", "from a import Mine\nMine.x = 2")
    assert key(tmp_path) != before


def test_a_package_beside_the_benchmark_needs_no_installing(tmp_path):
    write(tmp_path, {"lab/mine.py": reading("from lab import a", "a.X"), "lab/a.py": "X = 1"})
    before = key(tmp_path, "lab.mine:Mine")
    put(tmp_path, "lab/a.py", "X = 2")
    assert key(tmp_path, "lab.mine:Mine") != before
    assert load(tmp_path, "lab.mine:Mine").value() == 2


@pytest.fixture
def site(tmp_path, monkeypatch):
    (tmp_path / "site-packages").mkdir()
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    yield tmp_path / "site-packages"
    for name in [name for name in sys.modules if name.startswith("shoplab")]:
        del sys.modules[name]
    keys._distributions.cache_clear()


def test_an_installed_package_of_ones_own_is_covered_and_must_not_go_stale(tmp_path, site):
    write(site, {"shoplab/__init__.py": "", "shoplab/a.py": "X = 1", "shoplab/b.py": ""})
    put(site, "shoplab/mine.py", reading("from .a import X", "X"))
    importlib.invalidate_caches()
    covered = source_files([load(tmp_path, "shoplab.mine:Mine").__module__])
    assert {path.name for path in covered} == {"__init__.py", "mine.py", "a.py"}
    put(site, "shoplab/a.py", "X = 2")
    with pytest.raises(SeqbenchError, match=r"a\.py changed after Python imported it"):
        key(tmp_path, "shoplab.mine:Mine")


def test_a_library_counts_by_its_version(tmp_path, site):
    put(site, "shoplab.py", "")
    put(tmp_path, "mine.py", reading("import shoplab, json, not_installed", "0"))
    importlib.invalidate_caches()
    found = []
    for version in ("1.0", "1.0+cu128", "1.1"):
        put(site, "shoplab-1.dist-info/METADATA", f"Name: shoplab\nVersion: {version}\n")
        found.append(key(tmp_path))
    assert found[0] == found[1] != found[2]


def test_a_module_on_the_python_path_counts_by_its_source(tmp_path, site, monkeypatch):
    write(
        tmp_path,
        {"lib/shoplab.py": "import pipeline.split", "mine.py": reading("import shoplab", 0)},
    )
    monkeypatch.syspath_prepend(tmp_path / "lib")
    covered = source_files([load(tmp_path).__module__])
    assert {path.name for path in covered} == {"mine.py", "shoplab.py", "split.py"}


def covered(*modules):
    paths = source_files(f"pipeline.{module}" for module in modules)
    return {path.relative_to(ROOT).as_posix() for path in paths}


def test_training_depends_on_its_loop_and_its_model_and_on_no_other_plug_in():
    files = covered("steps.train", "models.caser", "metrics.ndcg")
    training = {f"pipeline/training/{name}.py" for name in ("loop", "losses", "ranker", "trainer")}
    assert training | {"pipeline/storage/split_files.py", "pipeline/fitting/selection.py"} <= files
    families = ("models", "metrics", "rerankers", "datasets", "protocols", "cli", "tracking")
    found = {name for name in files if name.split("/")[1] in families and "__init__" not in name}
    assert found == {"pipeline/models/caser.py", "pipeline/metrics/ndcg.py"}


def test_plumbing_names_modules_that_exist_and_none_of_them_is_covered():
    paths = [module_file(ROOT / "pipeline", name) for name in keys._PLUMBING]
    assert all(paths)
    assert not source_files(["pipeline.steps.train"]).intersection(paths)


def test_every_sql_file_of_a_split_and_of_reading_is_covered():
    assert {"sql/drop_cold.sql", "sql/cut_last_two.sql", "pipeline/config.py"} <= covered(
        "steps.split", "protocols.leave_one_out"
    )
    assert {"sql/read_delimited.sql", "pipeline/reading/times.py"} <= covered("datasets.files")


def test_another_checkout_has_the_same_key_until_its_sql_or_source_changes(tmp_path):
    for name in ("pipeline", "sql"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("*.pyc"))

    def after_editing(name):
        with (tmp_path / name).open("a") as file:
            file.write("\n")
        script = (
            "from pipeline.code import keys; print(keys.source_digest(['pipeline.steps.split']))"
        )
        return subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)

    same = after_editing("pipeline/models/pop.py")
    assert same.strip() == keys.source_digest(["pipeline.steps.split"])
    assert (
        len(
            {
                same,
                after_editing("sql/drop_cold.sql"),
                after_editing("pipeline/evaluation/splitting.py"),
            }
        )
        == 3
    )


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "No such file"),
        ({"mine.py": "class Mine(:"}, r"SyntaxError.*mine\.py, line 1"),
        ({"mine.py": "import a", "a.py": "\nx = y"}, r"a\.py, line 2: NameError"),
        ({"mine.py": "import not_installed"}, r"mine\.py, line 1: .*'not_installed'"),
        ({"mine.py": "raise SystemExit(2)"}, r"mine\.py, line 1: SystemExit"),
        ({"mine.py": "class Mien: ..."}, "Did you mean 'Mien'"),
    ],
)
def test_code_that_cannot_be_loaded_is_an_error_that_says_where(tmp_path, files, message):
    write(tmp_path, files)
    with pytest.raises(SeqbenchError, match=message):
        load(tmp_path)


def test_a_file_may_have_any_name(tmp_path):
    for name in ("pipeline.py", "my model.v2.py"):
        put(tmp_path, name, reading("from pipeline.ranking import NO_ITEM", "NO_ITEM"))
        assert load(tmp_path, f"{name}:Mine").value() == -1
