import shutil

import pytest

from pipeline import api
from pipeline.api import clean
from pipeline.errors import SeqbenchError
from pipeline.settings import Settings
from pipeline.store.outputs import Store
from tests.examples import START, walks, write_benchmark, write_events
from tests.shop import BROKEN, POP, Shop, date
from tests.verdicts import without_charts as without_charts

pytestmark = pytest.mark.slow


def stored(home):
    return {path for path in (home / "store").rglob("*") if path.is_file()}


def test_clean_frees_replaced_results_and_keeps_the_current_ones_whole(
    tmp_path, home, mlflow_client
):
    path = write_benchmark(tmp_path)
    current = api.run(path)
    write_events(tmp_path / "events.csv", [*walks(), ("u0", "late", START)])
    [replaced] = api.run(path).results
    # Back to the first data: the current result is now the older one.
    write_events(tmp_path / "events.csv", walks())
    api.run(path)
    spare = [replaced.output, *replaced.sources.values()]
    store, everything = current.job.store, stored(home)

    assert clean().size == 0
    foreseen = clean(days=0, dry_run=True)
    assert stored(home) == everything
    assert clean(days=0) == foreseen
    assert foreseen.size > 0
    assert not any(store.find(one.ref) for one in spare)
    assert len(list(home.glob("store/fetch/*/manifest.json"))) == 1

    trained = current.results[0].sources["trained"]
    again = api.run(path, out=tmp_path / "out")
    assert again.failures == {}
    assert again.results[0].sources["trained"] == trained
    assert again.table.equals(current.table)


def test_dates_and_benchmarks_are_freed_only_on_request(tmp_path, mlflow_client):
    path = write_benchmark(tmp_path)
    runs = [api.run(path, as_of=date) for date in ("2023-11-25", "2023-12-01")]
    store, refs = runs[0].job.store, [run.results[0].output.ref for run in runs]

    def kept(**options):
        clean(days=0, **options)
        return [store.find(ref) is not None for ref in refs]

    assert kept() == [True, True]
    assert kept(before="2023-12-01") == [False, True]
    with pytest.raises(SeqbenchError, match="Did you mean 'shop'"):
        kept(forget=["shpo"])
    assert kept(forget=["shop"]) == [False, False]


def test_what_crashes_left_goes_once_old_and_other_files_never(home):
    store, ref = Store(Settings()), f"train/{'0' * 32}"
    debris = [f"{ref}/checkpoint.safetensors", f"{ref}/{'a' * 12}/test.safetensors"]
    others = {"notes.txt", "latest/photo.jpg", f"mlflow/{'0' * 32}/artifacts/report.html"}
    for name in [*debris, *others]:
        store.write(name, b"12345")
    (home / "scratch/killed").mkdir(parents=True)

    assert clean().size == 0
    assert (home / "scratch/killed").exists()
    assert clean(days=0).size == 10
    assert {entry["path"] for entry in store.listing()} == others
    assert not (home / "scratch/killed").exists()


def test_another_tools_lists_are_kept_with_their_sources(tmp_path, mlflow_client):
    path, lists = write_benchmark(tmp_path), tmp_path / "lists.csv"
    lists.write_text("user,item,rank\nu0,i0,1\n")
    [result] = api.score(path, lists, "tool").results
    api.run(path)
    clean(days=0)
    outputs = [result.output, *result.sources.values()]
    assert [Store(Settings()).find(one.ref) for one in outputs] == outputs


def test_the_champion_and_the_weights_that_the_gate_needs_stay(tmp_path, mlflow_client):
    shop = Shop(tmp_path)
    shop.run(1)
    shop.edit(BROKEN, POP)
    shop.run(2)
    clean(days=0, before=date(3))
    shutil.rmtree(tmp_path / "home/artifacts")
    assert f"its weights of {date(1)} get" in shop.gate(3)
    assert shop.recommend("i3") == "i4"


def test_a_search_stays_whole(tmp_path, mlflow_client):
    path = write_benchmark(tmp_path, models=['name = "markov"'], top="tuning = { trials = 3 }")
    trials = api.run(path).outputs("tune")
    clean(days=0)
    assert api.run(path).outputs("tune") == trials
