import os
import shutil
import subprocess
import sys
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import polars as pl
import pytest

from pipeline.definition.benchmark import load_benchmark
from pipeline.errors import SeqbenchError, UnavailableError
from pipeline.settings import read_settings
from pipeline.steps.fetch import fetch
from pipeline.steps.job import Job
from pipeline.steps.prepare import prepare
from pipeline.store.sweeping import sweep
from tests.examples import write_benchmark
from tests.text_model import write_text_model

pytestmark = pytest.mark.slow

NAMES = "item,name\ni1,red shoe\ni2,hat\ni3,\ni4,hat\n"


def shop(folder, names=NAMES, settings=', text_model = "model"'):
    folder.mkdir(exist_ok=True)
    (folder / "items.csv").write_text(names)
    items = f'items = {{ path = "items.csv", text = ["name"]{settings} }}'
    return write_benchmark(folder, dataset=items)


def prepared(path):
    job = Job(load_benchmark(path))
    (dataset,) = job.benchmark.datasets
    return pl.read_parquet(prepare(job, dataset, fetch(job, dataset)).path("items.parquet"))


def unit(vector):
    return vector / np.linalg.norm(vector)


@pytest.fixture
def words(tmp_path):
    return write_text_model(tmp_path / "model")


def test_text_and_ready_made_vectors_are_normalised_and_joined(tmp_path, words):
    (tmp_path / "v.csv").write_text("item,v\ni1,3 4\ni5,0 -2\n")
    vectors = 'vectors = { path = "v.csv", column = "v" }'
    items = prepared(shop(tmp_path, settings=f', text_model = "model", {vectors}'))
    assert items.columns == ["item", "title", "attributes", "vector", "features"]
    assert items.schema["vector"] == pl.Array(pl.Float32, 6)
    hat = [*unit(words["hat"]), 0, 0]
    expected = [[*unit(words["red"] + words["shoe"]), 0.6, 0.8], hat, [0] * 6, hat, [0] * 5 + [-1]]
    np.testing.assert_allclose(items["vector"].to_numpy(), expected, atol=1e-6)
    first, second, none, fourth, fifth = items["features"]
    assert (none, second) == (None, fourth)
    assert len({first, second, fifth}) == 3


def test_each_text_is_embedded_once_across_edits_benchmarks_and_cleaning(tmp_path, words, capfd):
    first = prepared(shop(tmp_path))
    assert "embedding 2 of 2 texts" in capfd.readouterr().err
    assert sweep(read_settings(), set(), datetime.now(UTC), dry_run=False).outputs == 2
    shutil.copytree(tmp_path / "model", tmp_path / "other" / "copy")
    second = prepared(shop(tmp_path / "other", f"{NAMES}i5,blue hat\n", ', text_model = "copy"'))
    assert "embedding 1 of 3 texts" in capfd.readouterr().err
    assert second.head(4).equals(first)


def test_a_folder_counts_by_its_content(tmp_path, words):
    first = prepared(path := shop(tmp_path))
    words = write_text_model(tmp_path / "model", seed=1)
    second = prepared(path)
    np.testing.assert_allclose(second["vector"][1], unit(words["hat"]), atol=1e-6)
    assert first["features"][1] != second["features"][1]


def test_damaged_vectors_are_made_again(tmp_path, words, home):
    first = prepared(shop(tmp_path))
    (batch,) = home.glob("store/texts/*/*")
    batch.write_bytes(batch.read_bytes()[:-1])
    assert prepared(shop(tmp_path, f"{NAMES}i5,hat\n")).head(4).equals(first)


def test_cached_texts_need_neither_the_library_nor_torch(tmp_path, words):
    prepared(shop(tmp_path))
    path = shop(tmp_path, f"{NAMES}i5,hat\n")
    program = f"""
import sys
from {__name__} import prepared
print(len(prepared({str(path)!r})), {{"torch", "sentence_transformers"}} & {{*sys.modules}})
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "5 set()\n"


def test_without_the_extra_the_file_is_refused_with_the_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(SeqbenchError, match=r"pip install .*\[text\]"):
        load_benchmark(shop(tmp_path))


@pytest.mark.parametrize(
    ("name", "message"), [("./gone", "no folder ./gone"), ("empty", "cannot load .*empty")]
)
def test_a_folder_without_a_model_is_named(tmp_path, name, message):
    (tmp_path / "empty").mkdir()
    with pytest.raises(SeqbenchError, match=message):
        prepared(shop(tmp_path, settings=f', text_model = "{name}"'))


def test_a_model_runs_no_code_of_its_own(tmp_path, words):
    (tmp_path / "model" / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\nOwn = 1\n")
    modules = '[{"idx": 0, "name": "0", "path": "", "type": "own.Own"}]'
    (tmp_path / "model" / "modules.json").write_text(modules)
    with pytest.raises(SeqbenchError, match="cannot load"):
        prepared(shop(tmp_path))
    assert not (tmp_path / "ran").exists()


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_error(int(self.path.partition("org/")[2][:3] or 404))

    do_HEAD = do_GET  # noqa: N815


def test_a_hub_that_lacks_the_model_differs_from_one_that_is_down(tmp_path):
    program = f"""
import sys, time
from {__name__} import prepared
time.sleep = lambda _: None
for path in sys.argv[1:]:
    try:
        prepared(path)
    except Exception as error:
        print(type(error).__name__, error)
"""
    paths = [shop(tmp_path / n, settings=f', text_model = "org/{n}"') for n in ("404", "503")]
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "no_proxy": "127.0.0.1"}
        env = os.environ | hub | {"HF_HOME": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "0"}
        said = subprocess.check_output([sys.executable, "-c", program, *paths], env=env, text=True)
        server.shutdown()
    lacking, down = said.splitlines()
    assert lacking.startswith("TextModelError") and "has no such model" in lacking
    assert down.startswith(f"{UnavailableError.__name__} cannot reach")


@pytest.mark.data
def test_the_default_model_knows_which_names_are_alike(tmp_path):
    names = "item,name\ni1,running shoes\ni2,sneakers for jogging\ni3,cast iron frying pan\n"
    vectors = prepared(shop(tmp_path, names, ""))["vector"].to_numpy()
    assert vectors.shape == (3, 384)
    assert vectors[0] @ vectors[1] > 0.5 > vectors[0] @ vectors[2]
