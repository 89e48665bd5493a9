import math

import polars as pl
import pytest

from pipeline import api
from pipeline.api import lists as scoring_lists
from pipeline.api.lists import score
from pipeline.errors import SeqbenchError
from pipeline.steps.walking import walk
from tests.data.reading.samples import put
from tests.examples import seqbench, walks, write_benchmark
from tests.verdicts import runs

# Under leave-one-out, ann's target is 7 and bo's is 8. cy has too few events to be asked.
ROWS = [
    *(("ann", item, time) for time, item in enumerate((1, 2, 3, 7))),
    *(("bo", item, time) for time, item in enumerate((7, 2, 1, 8))),
    ("cy", 3, 0),
    *((f"only-{item}", item, 0) for item in range(10, 40)),
]
LAST = 'name = "leave-one-out"'


@pytest.fixture
def scored(tmp_path, monkeypatch):
    """Scores the rows of a CSV file, without MLflow. Gives the figures and the notes."""

    def walk_to_the_scores(job, steps):
        for step in (*steps.ids("publish"), *steps.ids("summarise"), *steps.ids("announce")):
            del steps[step]
        return walk(job, steps)

    monkeypatch.setattr(scoring_lists, "walk", walk_to_the_scores)

    def scored(lists, rows=ROWS, protocol=LAST, header="user,item,rank", **options):
        if isinstance(lists, str):
            lists = put(tmp_path, "lists.csv", "\n".join([header, *lists.split(), ""]))
        results = score(
            write_benchmark(tmp_path, rows, protocol=protocol), lists, "tool", **options
        )
        if results.failures:
            raise SeqbenchError(*results.failures.values())
        first = results.results[0]
        assert list(first.metrics) == ["test"]
        return first.metrics["test"], " ".join(first.sources["ranked"].info["notes"])

    return scored


def test_a_worked_answer_whatever_the_order_of_rows_or_the_first_rank(scored):
    figures, _ = scored("bo,8,3 ann,7,1 bo,10,1 bo,11,2")
    assert (figures["recall_at_10"], figures["ndcg_at_10"]) == (1, 0.75)
    assert figures["mrr_at_10"] == pytest.approx(2 / 3)
    assert scored("ann,7,0 bo,10,0 bo,11,1 bo,8,2")[0] == figures


def test_integer_ids_meet_the_splits_text_ids(scored, tmp_path):
    lists = pl.DataFrame({"user_id": ["ann", "bo"], "item_id": [7, 8], "rank": [1.0, 1.0]})
    lists.write_parquet(tmp_path / "lists.parquet")
    assert scored(tmp_path / "lists.parquet")[0]["recall_at_10"] == 1


def test_a_missing_user_is_a_miss_and_is_reported(scored):
    figures, notes = scored("ann,7,1 cy,7,1")
    assert figures["recall_at_10"] == 0.5
    assert "1 of 2 test queries have no list" in notes
    assert "1 users with no test query" in notes


def test_seen_items_follow_the_protocols_rule(scored):
    lists = "ann,1,1 ann,3,2 ann,7,3 bo,7,1 bo,2,2 bo,8,3"
    hidden, notes = scored(lists)
    assert hidden["ndcg_at_10"] == 1
    assert "4 listed items were already seen" in notes
    assert scored(lists, protocol=f'{LAST}\nseen = "ranked"')[0]["ndcg_at_10"] == 0.5


def test_no_cut_off_is_reported_as_exact_past_the_lists_end(scored):
    def lists(length):
        return " ".join(
            f"{u},{9 + rank},{rank}" for u in ("ann", "bo") for rank in range(1, length + 1)
        )

    figures, notes = scored(lists(20))
    assert "recall_at_20" in figures
    assert not notes
    figures, notes = scored(lists(19))
    assert "recall_at_10" in figures
    assert not [name for name in figures if name.endswith("_at_20")]
    assert "too short: recall_at_20" in notes
    assert "2 lists hold fewer than 10 items" in scored(lists(9))[1]
    assert "1 lists hold fewer than 20 items" in scored(lists(20).replace("ann,10,", "ann,1,"))[1]


def test_map_is_given_only_for_lists_of_the_whole_catalogue(scored):
    protocol, others = f'{LAST}\nselect_by = "map"', list(range(10, 40))
    orders = {"ann": [*others, 8, 7], "bo": [8, *others, 3]}
    rows = [f"{u},{item},{rank}" for u in orders for rank, item in enumerate(orders[u], 1)]
    assert scored(" ".join(rows), protocol=protocol)[0]["map"] == (1 / 32 + 1) / 2
    figures, notes = scored(" ".join(rows[:-1]), protocol=protocol)
    assert "map" not in figures
    assert "too short: map" in notes


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("ann,99,2", "column 'item': '99' is not in this split"),
        ("ann,7.0,2", "column 'item': '7.0' is not in this split"),
        ("Ann,8,1", "column 'user': 'Ann' is not in this split"),
        ("ann,7,2", "column 'item': '7' comes twice"),
        ("ann,8,1", "column 'rank': 1 comes twice"),
        ("ann,8,3", "column 'rank': 3 follows a gap"),
        ("ann,8,1.5", "column 'rank': '1.5' is not a whole number"),
        ("ann,8,-1", "column 'rank': '-1' is not a whole number"),
        ("ann,8,nan", "column 'rank': 'nan' is not a whole number"),
        ("ann,,2", "column 'item': the cell is empty"),
    ],
)
def test_a_bad_row_is_an_error(scored, row, message):
    with pytest.raises(SeqbenchError, match=f"lists.csv, line 3, {message}"):
        scored(f"ann,7,1 {row}")


def test_an_item_that_only_the_test_part_has_is_an_error(scored):
    rows = [*walks(), ("u0", "new", 1_800_000_000)]
    with pytest.raises(SeqbenchError, match="'new' is outside the catalogue"):
        scored("u0,new,1", rows, 'name = "global-time"')


def test_several_queries_for_a_user_need_the_query_column(scored):
    rows, idsr = [("u", item, item) for item in range(20)], 'name = "idsr"'
    header = "user,query,item,rank"
    figures, _ = scored("u,0,18,1 u,1,18,1 u,1,19,2", rows, idsr, header)
    assert figures["ndcg_at_10"] == pytest.approx((1 + 1 / math.log2(3)) / 2)
    with pytest.raises(SeqbenchError, match="needs a column 'query'"):
        scored("u,18,1", rows, idsr)
    with pytest.raises(SeqbenchError, match="2 is past the user's last query"):
        scored("u,2,19,1", rows, idsr, header)


def test_the_split_and_the_model_must_be_plain(scored):
    two = f'{LAST}\n[[protocols]]\nname = "caser"'
    with pytest.raises(SeqbenchError, match="which protocol are the lists for"):
        scored("ann,7,1", protocol=two)
    assert scored("ann,7,1", protocol=two, protocols=["leave-one-out"])[0]["recall_at_10"] == 0.5
    with pytest.raises(SeqbenchError, match="has lists of a, b; pick one"):
        scored("a,ann,7,1 b,ann,8,1", header="model,user,item,rank")


@pytest.mark.parametrize(
    ("name", "message"), [("pop", "own models"), ("=1+1", "cannot be a label")]
)
def test_the_name_must_be_a_new_label(tmp_path, name, message):
    with pytest.raises(SeqbenchError, match=message):
        score(write_benchmark(tmp_path), tmp_path / "events.csv", name)


def test_a_models_own_lists_tie_with_it_on_one_leaderboard_and_reach_mlflow(
    tmp_path, mlflow_client
):
    shop = write_benchmark(tmp_path, protocol=LAST, top="seeds = [0, 1]")
    api.run(shop, out=tmp_path)
    results = score(shop, tmp_path / "lists.parquet", "tool", out=tmp_path / "scored")
    assert not results.failures
    (board,) = results.leaderboards
    assert {row.model: row.seeds for row in board.rows} == {"pop": [0, 1], "tool": [0, 1]}
    table = pl.read_csv(tmp_path / "scored" / "results.csv").filter(part="test", seed=0)
    pop, tool = (dict(table.filter(model=m)["metric", "value"].rows()) for m in ("pop", "tool"))
    assert len(tool) == 12
    assert tool.items() <= pop.items()
    run = next(run for run in runs(mlflow_client) if run.data.tags["model"] == "tool")
    assert run.data.metrics["test/ndcg_at_10"] == tool["ndcg_at_10"] > 0


def test_lists_without_seeds_replace_all_the_seeds_of_their_name(tmp_path, mlflow_client):
    shop = write_benchmark(tmp_path, ROWS, protocol=LAST)

    def seeds_after(text):
        (board,) = score(shop, put(tmp_path, "lists.csv", text), "tool").leaderboards
        return sorted(board.rows[0].seeds)

    assert seeds_after("seed,user,item,rank\n1,ann,7,1\n") == [1]
    assert seeds_after("seed,user,item,rank\n2,ann,8,1\n") == [1, 2]
    assert seeds_after("user,item,rank\nbo,8,1\n") == [0]


def test_the_lists_are_never_overwritten_by_the_results(tmp_path):
    lists = put(tmp_path, "lists.parquet", "theirs")
    with pytest.raises(SeqbenchError, match="would overwrite"):
        score(write_benchmark(tmp_path), lists, "tool", out=tmp_path)
    assert lists.read_text() == "theirs"


def test_the_command_names_a_file_that_is_missing(tmp_path):
    done = seqbench("score", write_benchmark(tmp_path), "--lists", "gone.csv", "--name", "tool")
    assert (done.returncode, done.stderr) == (1, "error: there is no file gone.csv\n")
