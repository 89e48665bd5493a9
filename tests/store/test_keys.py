import importlib
import os
import sys

import pytest

from pipeline.definition import plugins
from pipeline.errors import SeqbenchError
from pipeline.store import imports, keys
from pipeline.store.reach import Reach
from tests.data.reading.samples import put


def covered(*roots):
    return {statement.source.path.name for statement in Reach(roots).statements}


def load(folder, name="mine.py:Mine"):
    return plugins.load("model", name, folder)


def key(folder, name="mine.py:Mine"):
    return keys.source_digest([load(folder, name)])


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
    assert (first.value(), keys.source_digest([first])) == (1, before)


def test_the_key_ignores_other_files_and_where_the_folder_is(tmp_path):
    files = {"mine.py": reading("import a", "a.X"), "a.py": "X = 1"}
    write(tmp_path / "one", files)
    write(tmp_path / "two", files | {"other.py": "X = 2", "torch/notes.txt": ""})
    assert key(tmp_path / "one") == key(tmp_path / "two")
    assert covered(load(tmp_path / "two")) == {"mine.py", "a.py"}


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
    imports._distributions.cache_clear()


def test_an_installed_package_of_ones_own_is_covered_and_must_not_go_stale(tmp_path, site):
    write(site, {"shoplab/__init__.py": "", "shoplab/a.py": "X = 1", "shoplab/b.py": ""})
    put(site, "shoplab/mine.py", reading("from .a import X", "X"))
    importlib.invalidate_caches()
    assert covered(load(tmp_path, "shoplab.mine:Mine")) == {"mine.py", "a.py"}
    put(site, "shoplab/a.py", "X = 2")
    with pytest.raises(SeqbenchError, match=r"a\.py changed after Python imported it"):
        key(tmp_path, "shoplab.mine:Mine")


def test_a_library_counts_by_its_version(tmp_path, site):
    put(site, "shoplab.py", "")
    put(
        tmp_path,
        "mine.py",
        reading("import shoplab, json, not_installed", "shoplab.X, json, not_installed"),
    )
    put(tmp_path, "other.py", "import shoplab\nclass Mine: ...\nclass Other: x = shoplab")
    importlib.invalidate_caches()
    found, others = [], set()
    for version in ("1.0", "1.0+cu128", "1.1"):
        put(site, "shoplab-1.dist-info/METADATA", f"Name: shoplab\nVersion: {version}\n")
        found.append(key(tmp_path))
        others.add(key(tmp_path, "other.py:Mine"))
    assert len(others) == 1
    assert found[0] == found[1] != found[2]


def test_a_library_in_a_folder_of_another_name_is_still_a_library(tmp_path, site, monkeypatch):
    metadata = "Name: shoplab\nVersion: 1\n"
    write(tmp_path / "lib", {"shoplab.py": "X = 1", "shoplab-1.dist-info/METADATA": metadata})
    put(tmp_path, "mine.py", reading("import shoplab", "shoplab.X"))
    monkeypatch.syspath_prepend(tmp_path / "lib")
    assert covered(load(tmp_path)) == {"mine.py"}
    assert Reach([load(tmp_path)]).libraries == {"shoplab"}


def test_a_module_on_the_python_path_counts_by_its_source(tmp_path, site, monkeypatch):
    put(tmp_path, "lib/shoplab.py", "from pipeline.data.ranking import NO_ITEM\nX = NO_ITEM")
    put(tmp_path, "mine.py", reading("import shoplab", "shoplab.X"))
    monkeypatch.syspath_prepend(tmp_path / "lib")
    assert covered(load(tmp_path)) == {"mine.py", "shoplab.py", "ranking.py"}


def test_an_installed_plug_in_that_is_built_on_counts_by_its_source(tmp_path, site):
    put(site, "shoplab.py", "from pipeline.metrics import Metric\nclass Base(Metric): ...")
    put(tmp_path, "mine.py", "from shoplab import Base\nclass Mine(Base): ...")
    importlib.invalidate_caches()
    assert "shoplab.py" in covered(load(tmp_path))


def keys_of(folder, text, old, new, others=None):
    """Before and after an edit, which may be of any of the files."""
    files, found = {"mine.py": text} | (others or {}), []
    assert any(old in content for content in files.values())
    for place, swap in (("before", old), ("after", new)):
        write(folder / place, {name: one.replace(old, swap) for name, one in files.items()})
        found.append(key(folder / place))
    return found


TWO_MODELS = """\
import numpy as np
from dataclasses import dataclass
from pipeline.models import Between

LIMIT = 3
SPACE = {"rate": Between(1, 2)}

def scale(x: int) -> int:
    'Doubles.'
    return x * 2  # Twice.

def spare(x):
    return x * 5

@dataclass
class Options:
    depth: int = 4

class Mine:
    options: "Options"
    def value(self, spare=LIMIT):
        total: float = np.sum([scale(Other) for Other in range(spare)])
        return f"{total:>{spare}}"

@dataclass
class Other:
    space = SPACE
    def value(self):
        return spare(7)

if __name__ == "__main__":
    print(Other())
"""


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("# Twice.", "# Two times.\n\n"),
        ("'Doubles.'", ""),
        ("x * 2", "(x *\n 2)"),
        ("(x: int) -> int", "(x: float)"),
        ("total: float", "total: int"),
        ("import numpy as np", "import os, numpy as np"),
        ("np", "numbers"),
        ("spare(7)", "spare(8)"),
        ("x * 5", "x * 6"),
        ("Between(1, 2)", "Between(1, 3)"),
        ("print(Other())", "print(Mine())"),
        ("LIMIT = 3", "LIMIT = 3\nclass Third(dict): ..."),
    ],
)
def test_the_key_ignores_what_the_class_does_not_run(tmp_path, old, new):
    before, after = keys_of(tmp_path, TWO_MODELS, old, new)
    assert before == after


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("x * 2", "x * 2.0"),
        ("LIMIT = 3", "LIMIT = 4"),
        ("np.sum", "np.prod"),
        ("import numpy as np", "import torch as np"),
        ("scale(Other)", "Options(Other)"),
        ("depth: int", "depth: float"),
        (":>{", ":<{"),
    ],
)
def test_the_key_follows_what_the_class_runs(tmp_path, old, new):
    before, after = keys_of(tmp_path, TWO_MODELS, old, new)
    assert before != after


TABLE = "TABLE = {}\nclass Mine:\n value = lambda: TABLE['f']()\n"
REGISTER = "def register(f): TABLE['f'] = f\n"
F = "def f(): return 100\n"


@pytest.mark.parametrize(
    ("mine", "others"),
    [
        (f"{TABLE}{F}TABLE['f'] = f", {}),
        (f"{TABLE}{F}TABLE.update(f=f)", {}),
        (f"{TABLE}{F}_ = TABLE.setdefault('f', f)", {}),
        (f"{TABLE}{F}for one in [f]:\n TABLE |= dict(f=one)", {}),
        (f"{TABLE}{REGISTER}@register\n{F}", {}),
        (f"{TABLE}{REGISTER}class Other:\n @register\n {F}", {}),
        (f"{TABLE}{REGISTER}import a", {"a.py": f"from mine import register\n@register\n{F}"}),
        (
            f"{TABLE}class B:\n def __init_subclass__(c): TABLE['f'] = c.f\nclass C(B):\n {F}",
            {},
        ),
        (f"class Mine:\n value = lambda: Mine.__subclasses__()[0].f()\nclass C(Mine):\n {F}", {}),
        (F + reading("pass", "globals()['f']()"), {}),
        (F + reading("pass", "eval('f()')"), {}),
        (F + reading("import sys", "getattr(sys.modules[__name__], 'f')()"), {}),
        (reading("import a", "getattr(a, 'f')()"), {"a.py": F}),
        (reading("import a", "a.__dict__['f']()"), {"a.py": F}),
        (reading("import p.a", "getattr(p, 'a').f()"), {"p/a.py": F}),
        (reading("import a", "a.g()"), {"a.py": F + "def __getattr__(name): return f"}),
        ("from a import *\n" + reading("pass", "f()"), {"a.py": "from b import *", "b.py": F}),
        ("def f(): ...\nfrom a import *\n" + reading("pass", "f()"), {"a.py": F}),
        (
            "try: from no import f\nexcept ImportError: from a import f\n" + reading(0, "f()"),
            {"a.py": F},
        ),
        ("import a\na.X = 100\n" + reading("pass", "a.X"), {"a.py": "X = 1"}),
        ("X = 100\n" + reading("global X; X = X + 0", "X"), {}),
        ("X = 100\n" + reading("pass", "[X for X in [X]][0]"), {}),
        ("X = 100\nclass Mine:\n X = X\n def value(): return Mine.X", {}),
        ("def make():\n class Made:\n  value = lambda: 100\n return Made\nMine = make()", {}),
    ],
)
def test_the_key_covers_what_is_reached_without_being_named(tmp_path, mine, others):
    before, after = keys_of(tmp_path, mine, "100", "200", others)
    assert [load(tmp_path / place).value() for place in ("before", "after")] == [100, 200]
    assert before != after


def test_the_order_of_statements_counts_only_where_it_can_change_a_value(tmp_path):
    text, swap = "X = 1\nY = X\nZ = 2\n" + reading(0, "X + Y + Z"), ("Y = X\nZ = 2", "Z = 2\nY = X")
    assert len(set(keys_of(tmp_path / "free", text, *swap))) == 1
    text, *swap = (one.replace("Z", "X") for one in (text, *swap))
    assert len(set(keys_of(tmp_path / "bound", text, *swap))) == 2


def test_no_modules_name_or_place_counts(tmp_path):
    write(tmp_path / "one", {"mine.py": F + reading("pass", "f()")})
    write(tmp_path / "two", {"mine.py": reading("import a", "a.f()"), "a.py": F})
    moved = {"lab/model.py": "from .parts import f as g\n" + reading("pass", "g()")}
    write(tmp_path / "three", moved | {"lab/parts/__init__.py": F})
    assert (
        key(tmp_path / "one") == key(tmp_path / "two") == key(tmp_path / "three", "lab.model:Mine")
    )


def test_unused_definitions_and_unkeyed_modules_are_not_followed(tmp_path):
    text = "import a\nclass Spare: x = 1\n" + reading("pass", "Spare, a.X")
    before, after = keys_of(tmp_path, text, "X = 1", "X = 2", {"a.py": "KEYED = False\nX = 1"})
    assert before == after
    assert len(set(keys_of(tmp_path, text, "x = 1", "x = 2", {"a.py": "X = 1"}))) == 2
    sides = [tmp_path / "before", tmp_path / "after"]
    assert (
        len({keys.source_digest([load(one)], [load(one, "mine.py:Spare")]) for one in sides}) == 1
    )


def test_a_nested_function_stands_for_the_one_that_holds_it(tmp_path):
    put(tmp_path, "mine.py", "def step():\n return lambda: 1\nclass Mine: step = step")
    step = load(tmp_path).step
    assert keys.source_digest([step()]) == keys.source_digest([step]) != key(tmp_path)


def test_a_data_file_counts_by_its_content_also_for_a_subclass(tmp_path):
    base = {"lab/base.py": "class Base: data_files = ('v/x.txt',)", "lab/v/x.txt": "100"}
    text = "from lab.base import Base\nclass Mine(Base): ..."
    before, after = keys_of(tmp_path, text, "100", "200", base)
    assert before != after
    put(tmp_path, "before/lab/v/x.txt", "200")
    assert key(tmp_path / "before") == after
