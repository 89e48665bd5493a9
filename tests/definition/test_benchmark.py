import pytest

from pipeline import api
from pipeline.definition.benchmark import benchmark_files, load_benchmark
from pipeline.errors import SeqbenchError
from tests.examples import write_benchmark

DATASETS = 'datasets = [{ name = "ml-100k" }, { name = "ml-1m" }]\n'
PROTOCOLS = 'protocols = [{ name = "caser" }]\n'
HEAD = DATASETS + PROTOCOLS
POP = 'models = [{ name = "pop" }]\n'
PAPER = HEAD + POP + '[[published]]\nprotocol = "caser"\nsource = "A paper"\n'


@pytest.fixture
def written(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "mine.toml").write_bytes(text.encode(encoding))
        return tmp_path / "mine.toml"

    return write


def labels(benchmark):
    return [model.label for model in benchmark.models]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + POP + "seed = [1]", "unknown key 'seed'. Did you mean 'seeds'"),
        (HEAD + 'models = [{ name = "casr" }]', "unknown model 'casr'. Did you mean 'caser'"),
        (HEAD + 'models = [{ name = "caser", dims = 8 }]', "key 'dims'. Did you mean 'dim'"),
        ('datasets = [{ name = "ml100k" }]\n' + PROTOCOLS + POP, "Did you mean 'ml-100k'"),
        (DATASETS + 'protocols = [{ name = "isdr" }]\n' + POP, "Did you mean 'idsr'"),
        (HEAD + 'models = [{ name = "pop", rerank = { name = "mrr" } }]', "Did you mean 'mmr'"),
        (HEAD + 'models = [{ name = "pop", datasets = ["ml1m"] }]', "Did you mean 'ml-1m'"),
        (HEAD + 'models = [{ name = "pop" }, { name = "pop" }]', "label 'pop' is used 2 times"),
        (DATASETS + 'protocols = [{ name = "idsr", datasets = ["ml1m"] }]', "Did you mean 'ml-1m'"),
        (HEAD + POP + "seeds = [1, 1]", "seed '1' is used 2 times"),
        (HEAD + POP + "seeds = []", "seeds: give at least one"),
        (HEAD + 'models = [{ name = "caser", dim = [] }]', "sweeps 0 settings"),
        (HEAD + f'models = [{{ name = "caser", dim = {[*range(201)]} }}]', "sweeps 201 settings"),
        (HEAD + 'models = [{ name = "pop", label = "=1+1" }]', "cannot be a label"),
        (HEAD + 'models = [{ name = "pop", label = "a,b" }]', "cannot be a label"),
        (HEAD + 'models = [{ name = "pop", label = "a\\u001b[2J" }]', "cannot be a label"),
        ('datasets = [{ name = "ml-1m", label = "../up" }]\n' + PROTOCOLS, "cannot be a label"),
        (HEAD + POP + "gate = { margin = 5 }", "gate: margin"),
        (HEAD + POP + 'gate = { metric = "ndcg@10" }', "Did you mean 'ndcg_at_10'"),
        (PAPER + 'dataset = "ml1m"\nfigures.pop.map = 0.1', "Did you mean 'ml-1m'"),
        (PAPER + 'dataset = "ml-1m"\nfigures.POP.map = 0.1', "Did you mean 'pop'"),
        (PAPER + 'dataset = "ml-1m"\nfigures.pop.MAP = 0.1', "Did you mean 'map'"),
        (HEAD + '[[models]]\nname = "pop"\nseeds = [0, 1]', "before the first table"),
        (HEAD + POP + "[gate]\nretries = 1", "'retries' is a top-level key"),
        (DATASETS + '[[protocols]]\nname = "caser"\nseeds = [0]', "before the first table"),
        (HEAD + 'models = [{ name = "pop", lable = "x" }]', "Did you mean 'label'"),
        (DATASETS + 'protocols = [{ name = "caser", lable = "x" }]', "Did you mean 'label'"),
        (HEAD + '[models]\nname = "pop"', "head each of its tables [[models]]"),
        (HEAD + '[models]\nname = "pop"\n[[models]]\nname = "bpr"', "write [[models]]"),
        (HEAD + POP + "seeds = 3", "seeds: expected a list, such as [3]"),
        (HEAD + POP + "gate = true", "gate: expected a table, not true"),
        (HEAD + 'models = [{ name = "pop", rerank = "mmr" }]', 'such as { name = "mmr" }'),
        (HEAD + 'models = [{ name = "next_item.py" }]', '"next_item.py:Class"'),
        (HEAD + POP + 'metrics = ["ndcg@5"]', "as 'ndcg_at_5'"),
        (HEAD + POP + 'metrics = ["hit_rate_at_5"]', "unknown metric 'hit_rate'. Valid"),
        (HEAD + 'models = [{ name = "knn" }]', "Did you mean 'item-knn'"),
        ('datasets = [{ name = "shop", file = "a.csv" }]\n' + PROTOCOLS, 'give path = "..."'),
        ('datasets = [{ name = "ml-1m", paht = "a.csv" }]\n' + PROTOCOLS, "Did you mean 'path'"),
        (HEAD, "has no [[models]]"),
        (HEAD + "models = [", "is not TOML"),
    ],
)
def test_a_bad_file_is_refused_before_any_work(written, home, text, message):
    with pytest.raises(SeqbenchError) as refusal:
        api.run(written(text))
    assert message in str(refusal.value)
    assert not any(path.is_file() for path in home.rglob("*"))


def test_one_fault_gives_one_message(written):
    with pytest.raises(SeqbenchError, match=r"^[^\n]*a dataset needs a name[^\n]*$"):
        load_benchmark(written('datasets = [{ path = "events.csv" }]\n' + PROTOCOLS))


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        (
            "where = { rating = 4.5 }",
            'where: rating: give a range, such as { min = 4.5 }, or the cell\'s text, "4.5"',
        ),
        (
            'where = { rating = { min = "x" } }',
            'where: rating: min: expected a number or a date, not "x"',
        ),
        (
            "where = { rating = { least = 4 } }",
            "where: rating: unknown key 'least'. Valid: max, min, not, prefix",
        ),
        (
            "columns = { user = 1.5 }",
            "columns: user: expected text in quotes or a whole number, not 1.5",
        ),
        (
            'items = { path = "a.csv", attributes = "category" }',
            'items: attributes: expected a list, such as ["category"]',
        ),
        ('parts = { train = "a" }', "parts: test: Field required"),
    ],
)
def test_a_nested_fault_gives_one_line_in_the_terms_of_the_file(written, setting, message):
    with pytest.raises(SeqbenchError) as refusal:
        load_benchmark(written(f'{PROTOCOLS}[[datasets]]\nname = "a"\npath = "a.csv"\n{setting}'))
    assert str(refusal.value) == f"dataset 'a': {message}"


@pytest.mark.parametrize(("family", "name"), [("model", "markov"), ("dataset", "ml-1m")])
def test_narrowing_to_what_the_file_lacks_says_so(family, name):
    with pytest.raises(SeqbenchError, match=f"'quickstart' has no {family} '{name}'. To run it"):
        load_benchmark("quickstart").narrowed(**{f"{family}s": [name]})


def test_a_label_may_have_separate_accents(written):
    text = 'datasets = [{ name = "ml-1m", label = "cine\u0301ma" }]\n' + PROTOCOLS
    assert load_benchmark(written(text)).datasets[0].label == "cine\u0301ma"


def test_an_unknown_benchmark_names_the_nearest():
    with pytest.raises(SeqbenchError, match="Did you mean 'quickstart'"):
        load_benchmark("quikstart")


@pytest.mark.parametrize("name", benchmark_files())
def test_the_built_in_files_load(name):
    assert load_benchmark(name).description


def test_a_file_saved_on_windows_reads_the_same(written):
    plain = load_benchmark(written(HEAD + POP))
    assert load_benchmark(written((HEAD + POP).replace("\n", "\r\n"), "utf-8-sig")) == plain


SWEEP = HEAD + (
    'models = [{ name = "pop" }, { name = "caser", dim = [8, 16], '
    'rerank = { name = "mmr", relevance_weight = [0.5, 0.7] } }]'
)


def test_lists_of_values_give_an_entry_for_each_combination(written):
    _, *swept = load_benchmark(written(SWEEP)).models
    assert [(m.label, m.settings, m.rerank.settings["relevance_weight"]) for m in swept] == [
        ("caser:dim=8:relevance_weight=0.5", {"dim": 8}, 0.5),
        ("caser:dim=8:relevance_weight=0.7", {"dim": 8}, 0.7),
        ("caser:dim=16:relevance_weight=0.5", {"dim": 16}, 0.5),
        ("caser:dim=16:relevance_weight=0.7", {"dim": 16}, 0.7),
    ]
    assert {model.group for model in swept} == {"caser"}


def test_narrowing_takes_labels_or_whole_sweeps(written):
    whole = load_benchmark(written(SWEEP))
    narrowed = whole.narrowed(datasets=["ml-1m"], models=["caser"], seeds=[7, 8])
    assert [dataset.label for dataset in narrowed.datasets] == ["ml-1m"]
    assert (labels(narrowed), narrowed.left_out) == (labels(whole)[1:], whole.models[:1])
    assert narrowed.seeds == (7, 8)
    assert labels(whole.narrowed(models=labels(whole)[1:2])) == labels(whole)[1:2]
    assert whole.narrowed() == whole
    with pytest.raises(SeqbenchError, match="Did you mean 'caser'"):
        whole.narrowed(models=["casr"])


def test_lists_of_one_of_several_champions_are_refused_before_any_work(tmp_path):
    protocols = 'name = "caser"\n[[protocols]]\nname = "leave-one-out"'
    path = write_benchmark(tmp_path, protocol=protocols, top='recommend = { out = "lists.csv" }')
    with pytest.raises(SeqbenchError, match="protocol"):
        load_benchmark(path)
