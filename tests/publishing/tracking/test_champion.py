import pytest

from pipeline import api
from pipeline.ledger.contest import contender
from pipeline.ledger.history import History
from tests.examples import START, write_benchmark
from tests.verdicts import LAST_EVENT, MARKOV, POP, scored
from tests.verdicts import without_charts as without_charts

NAME = "shop.shop.leave-one-out"


@pytest.fixture
def champion_after(tmp_path, mlflow_client):
    def run(as_of, entries=(POP, MARKOV), **options):
        path = write_benchmark(tmp_path, protocol=LAST_EVENT, models=entries)
        assert not api.run(path, as_of=as_of, **options).failures
        version = mlflow_client.get_model_version_by_alias(NAME, "champion")
        tags = mlflow_client.get_run(version.run_id).data.tags
        return tags["model"], tags.get("as_of", "")[:10]

    return run


def test_an_older_date_never_takes_the_alias(champion_after, mlflow_client):
    assert champion_after("2023-11-22") == ("markov", "2023-11-22")
    assert champion_after("2023-11-24") == ("markov", "2023-11-24")
    assert champion_after("2023-11-23") == ("markov", "2023-11-24")
    assert champion_after(None) == ("markov", "")
    assert champion_after("2023-11-24") == ("markov", "")
    assert len(mlflow_client.search_model_versions(f"name = '{NAME}'")) == 4


def test_a_model_keeps_it_while_left_out_but_not_once_removed(champion_after):
    assert champion_after("2023-11-22") == ("markov", "2023-11-22")
    assert champion_after("2023-11-22", models=["pop"]) == ("markov", "2023-11-22")
    assert champion_after("2023-11-24", models=["pop"]) == ("markov", "2023-11-22")
    assert champion_after("2023-11-24", [POP]) == ("pop", "2023-11-24")


@pytest.mark.usefixtures("mlflow_client")
def test_the_contender_is_chosen_on_validation(tmp_path):
    # Users walk on in the validation part, then most take the item that the others began with.
    rows = []
    for user in range(60):
        walk = [f"i{(user + step) % 60}" for step in range(8)]
        items = ["hit", *walk, f"rare{user}"] if user % 3 == 0 else [*walk, "hit"]
        rows += [(f"u{user}", item, START + step) for step, item in enumerate(items)]
    results = scored(write_benchmark(tmp_path, rows, protocol=LAST_EVENT, models=[POP, MARKOV]))
    pop, markov = (one.metrics["test"]["ndcg_at_10"] for one in results.results)
    assert pop > markov
    history = History(results.job.store, "shop")
    history.record(results.results)
    assert contender(results.job.benchmark, history, results.results[0]).model == "markov"
