import subprocess
import sys

import pytest

from pipeline.steps import shortcuts
from pipeline.store import keys
from tests.examples import walks, write_benchmark
from tests.protocols.rolled import walked

pytestmark = pytest.mark.usefixtures("mlflow_client")

MARKOV = 'name = "markov"'
OWN = "from pipeline.models.pop import Pop\nclass Own(Pop):\n    pass\n"


@pytest.fixture
def rerun(monkeypatch):
    """Gives the refs by action, and whether a model's key had to be worked out."""
    real, roots = keys.source_digest, []
    monkeypatch.setattr(keys, "source_digest", lambda *args: roots.extend(args[0]) or real(*args))

    def run(path):
        roots.clear()
        _, steps, done = walked(path)
        assert not done.failures
        refs = {steps[one].action: ref for one, ref in done.refs.items()}
        return refs, any(hasattr(root, "search_space") for root in roots)

    return run


def test_only_an_unchanged_run_takes_the_shortcut(tmp_path, rerun, monkeypatch):
    path = write_benchmark(tmp_path, models=[MARKOV])
    first, _ = rerun(path)
    assert rerun(path) == (first, False)
    for changed in ({"models": [f"{MARKOV}\nfade = 0.1"]}, {"rows": walks(seed=1)}):
        refs, _ = rerun(write_benchmark(tmp_path, **{"models": [MARKOV]} | changed))
        assert refs["train"] != first["train"]
    write_benchmark(tmp_path, models=[MARKOV])
    monkeypatch.setattr(shortcuts, "_installation", lambda: "upgraded")
    assert rerun(path) == (first, True)


@pytest.mark.parametrize("lost", ["train/*/*/test.safetensors", "pack/*/*/code.zip"])
def test_what_a_step_made_on_the_way_is_made_again_if_lost(tmp_path, home, rerun, lost):
    path = write_benchmark(tmp_path, models=[MARKOV])
    rerun(path)
    (file,) = (home / "store").glob(lost)
    file.unlink()
    rerun(path)
    assert len(list((home / "store").glob(lost))) == 1


def test_own_code_takes_no_shortcut(tmp_path, rerun):
    (tmp_path / "own.py").write_text(OWN)
    path = write_benchmark(tmp_path, models=['name = "own.py:Own"'])
    first, _ = rerun(path)
    assert rerun(path) == (first, True)


def test_a_new_library_changes_the_installation(tmp_path, monkeypatch):
    before = shortcuts._installation.__wrapped__()
    monkeypatch.syspath_prepend(tmp_path)
    assert shortcuts._installation.__wrapped__() == before
    (tmp_path / "torch-9.0.dist-info").mkdir()
    assert shortcuts._installation.__wrapped__() != before


@pytest.mark.slow
def test_a_cached_run_imports_no_torch(tmp_path):
    path = write_benchmark(tmp_path, models=[MARKOV])
    code = f"import sys, pipeline.api as api; api.run({str(path)!r}); print('torch' in sys.modules)"
    said = [subprocess.check_output([sys.executable, "-c", code], text=True) for _ in range(2)]
    assert said == ["True\n", "False\n"]
