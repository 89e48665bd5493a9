"""What a file says of tuning is checked before any work."""

import pytest

from pipeline.definition.benchmark import load_benchmark
from pipeline.definition.components import check
from pipeline.definition.plan import plan
from pipeline.errors import SeqbenchError
from pipeline.steps.dag_runner import Request


@pytest.fixture
def checked(tmp_path):
    def read(*models, top="tuning = { trials = 2 }"):
        (tmp_path / "mine.toml").write_text(
            f'{top}\ndatasets = [{{ name = "ml-100k" }}, {{ name = "ml-1m" }}]\n'
            'protocols = [{ name = "idsr" }]\n' + "".join(f"[[models]]\n{m}\n" for m in models)
        )
        benchmark = load_benchmark(tmp_path / "mine.toml")
        check(benchmark)
        return benchmark

    return read


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ("{ dmi = [8] }", "unknown setting 'dmi'. Did you mean 'dim'"),
        ("{ dim = 8 }", "search_space: dim: expected a list or a table, not 8"),
        ("{ dim = [] }", "dim: give at least one choice"),
        ("{ dim = [8, -1] }", "with dim = -1 from its search_space: dim: .*greater than 0"),
        ('{ loss = ["bpr", "hinge"] }', 'with loss = "hinge" from its search_space'),
        ("{ dim = { low = 8 } }", "dim: high: Field required"),
        ("{ dim = { min = 8, max = 9 } }", "unknown key 'min'.*Valid: high, log, low"),
        ("{ dim = { low = 9, high = 8 } }", "low must not be above high"),
        ("{ dim = { low = 8, high = 16.5 } }", "dim = 16.5 .*expected a whole number"),
        ("{ dropout = { low = 0, high = 0.5, log = true } }", "low must be above 0"),
        ("{ dropout = { low = 0, high = 2 } }", "dropout = 2 .*less than 1"),
        ("{ cuda_graphs = { low = 0, high = 1 } }", "cuda_graphs is no number"),
        ("{ heads = [2, 7] }", "with heads = 7 from its search_space"),
        ("{ dim = [8] }\ndim = 8", "with 'dim', and also sets it"),
        ("{ dim = [8] }\ntune = false", "and tune = false"),
        ('{ dim = [8] }\ntuned_from = "pop"', "with tuned_from it is not searched"),
        ('{ dim = [8] }\ntunde_from = "pop"', "Did you mean 'tuned_from'"),
    ],
)
def test_a_bad_space_is_refused(checked, space, message):
    with pytest.raises(SeqbenchError, match=message):
        checked(f'name = "sasrec"\nsearch_space = {space}')


def test_a_space_needs_a_number_of_trials(checked):
    with pytest.raises(SeqbenchError, match=r"needs \[tuning\]"):
        checked('name = "sasrec"\nsearch_space = { dim = [8] }', top="")


def test_a_setting_need_only_suit_the_space_and_not_the_defaults(checked):
    source = 'name = "sasrec"\nheads = 7\nsearch_space = { dim = [14, 28] }'
    checked(source, 'name = "sasrec"\nlabel = "b"\ntuned_from = "sasrec"\nheads = 14')


def heir(label, source, more=""):
    return f'name = "sasrec"\nlabel = "{label}"\ntuned_from = "{source}"\n{more}'


@pytest.mark.parametrize(
    ("models", "message"),
    [
        ([heir("a", "sasrek")], "'a': tuned_from: .*unknown model 'sasrek'. Did you mean 'sasrec'"),
        ([heir("a", "a")], "circle: a -> a"),
        ([heir("a", "b"), heir("b", "c"), heir("c", "b")], "circle: b -> c -> b"),
        (['name = "fmc"\ndim = [8, 16]', heir("a", "fmc")], "is a sweep.*'fmc:dim=8'"),
        (['name = "fmc"\ndatasets = ["ml-1m"]', heir("a", "fmc")], "for dataset 'ml-100k'"),
        (['name = "pop"\ntuned_from = "sasrec"'], "'pop' has none of .*dropout"),
        ([heir("a", "sasrec", "heads = 7")], "model 'a', with the settings of 'sasrec'"),
    ],
)
def test_a_bad_tuned_from_is_refused(checked, models, message):
    with pytest.raises(SeqbenchError, match=message):
        checked('name = "sasrec"', *models)


def test_a_run_of_the_heir_alone_plans_the_same_search_also_in_airflow(checked):
    source = 'name = "sasrec"\nsearch_space = { dim = [8], dropout = { low = 0, high = 0.5 } }'
    whole = checked(heir("a", "sasrec", "heads = [1, 2]"), source)
    alone = whole.narrowed(models=["a"]).narrowed(datasets=["ml-1m"])
    request = Request(
        without_models=alone.model_copy(update={"models": ()}),
        models=alone.models,
        as_of=None,
        force=False,
        whole=False,
    )
    steps = plan(Request.model_validate_json(request.model_dump_json()).benchmark)
    assert [len(steps.ids(action)) for action in ("tune", "inherit", "score")] == [2, 1, 2]
    assert all(steps[one] == plan(whole)[one] for one in steps.ids("tune"))
