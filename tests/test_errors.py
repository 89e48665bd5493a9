"""An error in users' code names their file and line before anything else."""

import pytest

from pipeline import api
from pipeline.definition.benchmark import load_benchmark
from pipeline.errors import SeqbenchError, describe, reason
from pipeline.ledger.facts import Round
from pipeline.steps.job import Job
from tests.data.reading.samples import put
from tests.examples import write_benchmark
from tests.steps.fitting.steps import fitted

MINE = """\
import torch
from pydantic import model_validator
from pipeline.metrics import Metric
from pipeline.models.fmc import Fmc
from pipeline.protocols.caser import CaserProtocol

class Mine(Fmc):  # class
    class Settings(Fmc.Settings):
        @model_validator(mode="after")
        def _checked(self):
            pass  # settings
            return self

    def __init__(self, settings, task):
        super().__init__(settings, task)
        pass  # constructor

    def fit(self, events):
        pass  # fit

    def loss(self, events, batch):
        loss = super().loss(events, batch).exp()
        pass  # loss
        return loss

    def score(self, history):
        scores = super().score(history)
        pass  # score
        return scores

class Cuts(CaserProtocol):
    def cuts(self, database, instants):
        pass  # cuts
        return super().cuts(database, instants)

class Hits(Metric):
    def __call__(self, outcome):
        pass  # metric
        return 0.0

pass  # import
"""
DEEP_IN_TORCH = "torch.nn.Sequential(torch.nn.Linear(2, 2))(torch.ones(3))"


def broken(folder, mark, statement=DEEP_IN_TORCH):
    put(folder, "mine.py", MINE.replace(f"pass  # {mark}\n", f"{statement}\n"))
    return write_benchmark(
        folder,
        protocol='name = "mine.py:Cuts"',
        models=['name = "mine.py:Mine"\nepochs = 1'],
        top='metrics = ["mine.py:Hits_at_5"]',
    )


def place(folder, mark):
    line = next(n for n, text in enumerate(MINE.splitlines(), 1) if text.endswith(f"# {mark}"))
    return f"{folder / 'mine.py'}, line {line}"


@pytest.mark.parametrize("mark", ["import", "settings"])
def test_before_any_work_the_exception_starts_with_the_place(tmp_path, mark):
    with pytest.raises(SeqbenchError, match="RuntimeError: mat1 and mat2") as caught:
        api.run(broken(tmp_path, mark))
    assert str(caught.value).startswith(place(tmp_path, mark))
    assert reason(caught.value) == str(caught.value)


@pytest.mark.parametrize("mark", ["constructor", "fit", "loss", "score", "cuts"])
def test_in_a_step_the_reason_and_the_traceback_start_with_it(tmp_path, capsys, mark):
    (why,) = fitted(broken(tmp_path, mark))[1].values()
    assert why.startswith(f"{place(tmp_path, mark)}, in ")
    assert "RuntimeError: mat1 and mat2" in why
    before, _, frames = capsys.readouterr().err.partition("Traceback (most recent call last):\n")
    assert before.endswith(f"{why}\n")
    assert frames.startswith(f'  File "{tmp_path / "mine.py"}"')


@pytest.mark.parametrize(
    ("mark", "statement", "message"),
    [("loss", "loss += 1", "inplace operation"), ("score", "scores = scores[:, :3]", "shape")],
)
def test_a_fault_that_shows_only_after_their_code_names_their_class(
    tmp_path, mark, statement, message
):
    (why,) = fitted(broken(tmp_path, mark, statement))[1].values()
    assert why.startswith(f"{place(tmp_path, 'class')}, while running Mine: ")
    assert message in why


def test_the_ledger_keeps_the_place(tmp_path, mlflow_client):
    path = broken(tmp_path, "metric", "{}['hits']")
    expected = f"{place(tmp_path, 'metric')}, in Hits.__call__: KeyError: 'hits'"
    assert list(api.run(path).failures.values()) == [expected]
    (round_,) = (one for one in Job(load_benchmark(path)).ledger.facts() if isinstance(one, Round))
    assert expected in round_.model_dump_json()


def test_an_error_with_no_part_in_their_code_is_left_as_it_is():
    with pytest.raises(KeyError) as caught:
        {}["hits"]
    assert reason(caught.value) == "KeyError: 'hits'"
    assert describe(caught.value).startswith("Traceback")
