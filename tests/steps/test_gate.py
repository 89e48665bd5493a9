import pytest

from pipeline import api
from tests.examples import walks, write_benchmark
from tests.verdicts import LAST_EVENT, MARKOV, POP, TO_MLFLOW, run_without, runs
from tests.verdicts import without_charts as without_charts

pytestmark = pytest.mark.usefixtures("mlflow_client")

FIRST, SECOND = "2023-11-22", "2023-11-24"


@pytest.fixture
def shop(tmp_path):
    def write(model, margin=0.05, rows=None):
        models, top = [model + '\nlabel = "live"'], f"gate = {{ margin = {margin} }}"
        return write_benchmark(tmp_path, rows, protocol=LAST_EVENT, models=models, top=top)

    return write


def verdict(path, as_of=None):
    results = run_without(("audit", *TO_MLFLOW), path, as_of)
    assert results.failures.keys() <= {"gate"}
    assert results.failures or results.outputs("gate")
    return results.failures.get("gate")


def strayed(users):
    """The walks, in which the last event of some users cannot be foreseen."""
    rows = walks()
    for user in range(users):
        name, item, time = rows[user * 12 + 11]
        rows[user * 12 + 11] = name, f"i{(int(item[1:]) + 14) % 30}", time
    return rows


def test_a_planted_regression_fails_after_everything_is_published(shop, mlflow_client):
    assert verdict(shop(MARKOV), FIRST) is None
    failures = api.run(shop(POP), as_of=SECOND).failures
    assert list(failures) == ["gate"]
    assert f"live: ndcg_at_10 went from 1.0000 ({FIRST}) to 0." in failures["gate"]
    assert len(runs(mlflow_client)) == len(runs(mlflow_client, "benchmark")) == 1
    assert verdict(shop(POP), SECOND), "a retry must not clear it"


def test_unchanged_reruns_and_earlier_dates_pass(shop):
    assert [verdict(shop(MARKOV), date) for date in (SECOND, SECOND, None, None)] == [None] * 4
    assert verdict(shop(POP), FIRST) is None


def test_without_dates_the_previous_run_is_the_baseline(shop):
    assert verdict(shop(MARKOV)) is None
    assert "the previous run" in verdict(shop(POP))
    assert verdict(shop(MARKOV)) is None


def test_a_fall_must_pass_both_the_noise_and_the_margin(shop):
    assert verdict(shop(MARKOV), SECOND) is None
    later = "2024-01-01"
    assert verdict(shop(MARKOV, margin=0, rows=strayed(1)), later) is None
    assert verdict(shop(MARKOV, margin=0.5, rows=strayed(12)), later) is None
    assert verdict(shop(MARKOV, margin=0.1, rows=strayed(12)), later)
