import re
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.definition.benchmark import load_benchmark
from pipeline.definition.plan import plan, plan_splits
from pipeline.errors import SeqbenchError
from pipeline.store.names import slug


@pytest.fixture
def planned(tmp_path):
    def make(models, top=""):
        (tmp_path / "mine.toml").write_text(
            f'{top}\ndatasets = [{{ name = "ml-100k" }}, {{ name = "ml-1m" }}]\n'
            f'protocols = [{{ name = "idsr" }}]\nmodels = [{models}]'
        )
        return plan(load_benchmark(tmp_path / "mine.toml"))

    return make


def test_each_step_comes_after_its_inputs_and_the_gate_last(planned):
    steps = planned('{ name = "pop" }', "seeds = [0, 1]\ngate = {}")
    order = list(steps)
    for place, step in enumerate(steps.values()):
        assert set(step.needs + step.gathers) <= set(order[:place])
    assert order[-5:] == ["record", "judge", "summarise", "announce", "gate"]
    assert set(steps["record"].gathers) == {*steps.ids("score"), *steps.ids("audit")}
    assert "announce" in steps["gate"].gathers
    assert {step.action for step in steps.values() if step.wants_gpu} == {"train", "rank", "judge"}


def test_entries_share_a_training_and_its_candidates(planned):
    steps = planned(
        '{ name = "narm" }, { name = "narm", label = "mmr", '
        'rerank = { name = "mmr", relevance_weight = [0.3, 0.5, 0.7] } }'
    )
    counts = {"split": 1, "audit": 1, "train": 1, "rank": 2, "rerank": 3, "score": 4}
    assert {action: len(steps.ids(action)) / 2 for action in counts} == counts
    assert steps[steps.ids("train")[0]].arguments["labels"]["model"] == "narm"


def test_one_label_can_mean_other_settings_on_each_dataset(planned):
    steps = planned(
        '{ name = "caser", dim = 8, datasets = ["ml-100k"] }, '
        '{ name = "caser", dim = 16, datasets = ["ml-1m"] }',
        "seeds = [0, 1]\ntuning = { trials = 2 }",
    )
    tuned = [(steps[one].place[0], steps[one].arguments["settings"]) for one in steps.ids("tune")]
    assert tuned == [("ml-100k", {"dim": 8})] * 2 + [("ml-1m", {"dim": 16})] * 2


def test_a_protocol_can_be_kept_to_some_datasets(tmp_path):
    (tmp_path / "mine.toml").write_text(
        'datasets = [{ name = "ml-100k" }, { name = "ml-1m" }]\nmodels = [{ name = "pop" }]\n'
        'protocols = [{ name = "idsr" }, { name = "global-time", datasets = ["ml-1m"] }]'
    )
    benchmark = load_benchmark(tmp_path / "mine.toml")
    for steps in (plan(benchmark), plan_splits(benchmark)):
        assert [steps[one].place for one in steps.ids("split")] == [
            ("ml-100k", "idsr"),
            ("ml-1m", "idsr"),
            ("ml-1m", "global-time"),
        ]
    with pytest.raises(SeqbenchError, match="none of these protocols is for these datasets"):
        benchmark.narrowed(datasets=["ml-100k"], protocols=["global-time"])


def test_a_run_is_recorded_and_shown_whatever_else_fails(planned):
    steps = planned('{ name = "pop" }')
    assert steps["record"].can_run([])
    assert steps["summarise"].can_run(["record"]) and steps["announce"].can_run(["record"])
    assert not steps["announce"].can_run(steps.ids("score"))


def test_too_many_steps_are_refused(planned):
    with pytest.raises(SeqbenchError, match="more than 5,000 steps"):
        planned('{ name = "pop" }', f"seeds = {[*range(100_000)]}")


@settings(derandomize=True, database=None, deadline=None)
@given(st.sets(st.text("ab_ :=<é", min_size=1, max_size=60), min_size=2))
def test_slugs_are_safe_and_distinct(labels):
    slugs = {slug(label) for label in labels}
    assert len(slugs) == len(labels)
    assert all(re.fullmatch(r"[\w.-]{1,50}", one, re.ASCII) and "__" not in one for one in slugs)


def test_planning_imports_nothing_heavy():
    code = (
        "import sys; from pipeline.definition import benchmark as b, plan\n"
        "for name in b.benchmark_files(): plan.plan(b.load_benchmark(name))\n"
        "print(*{'torch', 'mlflow', 'airflow', 'altair'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
