import pytest

from pipeline.ledger.history import History
from tests.examples import write_benchmark
from tests.verdicts import MARKOV, POP, scored


@pytest.mark.usefixtures("mlflow_client")
def test_the_seeds_of_a_changed_model_are_not_mixed_with_the_old_ones(tmp_path):
    def current_after(model, seeds):
        models = [model + '\nlabel = "mine"']
        results = scored(write_benchmark(tmp_path, models=models, top=f"seeds = {seeds}"))
        history = History(results.job.store, "shop")
        history.record(results.results)
        current = history.results(history.current())
        return sorted((one.settings["model.name"], one.cell.seed) for one in current)

    assert current_after(POP, [0]) == [("pop", 0)]
    assert current_after(POP, [1]) == [("pop", 0), ("pop", 1)]
    assert current_after(MARKOV, [0]) == [("markov", 0)]
    assert current_after(POP, [0]) == [("pop", 0), ("pop", 1)]
