import numpy as np
import pytest

from pipeline.evaluation.leaderboard import leaderboard
from pipeline.publishing import tables
from tests.examples import walks, write_benchmark
from tests.verdicts import (
    CASER,
    LAST_EVENT,
    MARKOV,
    POP,
    TO_MLFLOW,
    run_without,
    scored,
    with_genres,
)
from tests.verdicts import without_charts as without_charts

pytestmark = pytest.mark.usefixtures("mlflow_client")

PAPER = """
    [[published]]
    dataset = "shop"
    protocol = "leave-one-out"
    source = "A & B"
    figures.markov = { ndcg_at_10 = 0.8, recall_at_10 = 0.5 }
"""


def board_of(path, **options):
    [board] = run_without(TO_MLFLOW, path, **options).leaderboards
    return board


def test_rows_are_sorted_and_only_the_equal_one_is_marked(tmp_path):
    models = [POP, MARKOV, MARKOV + '\nlabel = "twin"']
    board = board_of(write_benchmark(tmp_path, protocol=LAST_EVENT, models=models))
    assert [(row.model, row.tied) for row in board.rows] == [
        ("markov", False),
        ("twin", True),
        ("pop", False),
    ]
    assert [row[:3] for row in tables.rows_of(tables.verdict_columns(board))[:3]] == [
        ("", "model", "ndcg@10"),
        ("*", "markov", "1.0000"),
        ("=", "twin", "1.0000"),
    ]


def test_a_figure_is_the_mean_over_seeds_with_their_spread(tmp_path):
    results = scored(write_benchmark(tmp_path, models=[CASER], top="seeds = [0, 1]"))
    values = [one.metrics["test"]["map"] for one in results.results]
    figure = leaderboard(results.results, "map", 1, {}).rows[0].figures["map"]
    assert (figure.mean, figure.spread) == pytest.approx((np.mean(values), np.std(values, ddof=1)))
    assert figure.margin > figure.spread > 0


def test_a_metric_that_should_be_low_sorts_upwards(tmp_path):
    protocol = LAST_EVENT + '\nselect_by = "gini_at_10"'
    board = board_of(write_benchmark(tmp_path, protocol=protocol, models=[POP, MARKOV]))
    assert [(row.model, row.p_value) for row in board.rows] == [("markov", None), ("pop", None)]


def test_v9_an_entry_without_the_deciding_metric_stands_apart(tmp_path):
    models = [POP, MARKOV + '\nlabel = "near"\nreach = 1\nwindow = 1']
    reranked = MARKOV + '\nrerank = { name = "mmr" }'
    rows = walks(length=30, items=40)
    alone, beside = (
        board_of(with_genres(tmp_path, rows, protocol='name = "caser"', models=entries))
        for entries in (models, [reranked, *models])
    )
    assert [row.model for row in beside.rows] == [*(row.model for row in alone.rows), "markov"]
    assert [row.p_value for row in beside.rows] == [*(row.p_value for row in alone.rows), None]
    assert (beside.metric, [row.model for row in beside.apart]) == ("map", ["markov"])
    assert "Not ranked, as lists alone cannot give map: markov" in tables.markdown(beside)


def test_if_all_entries_lack_it_they_are_ranked_by_a_metric_of_lists(tmp_path):
    reranked = [f'{model}\nrerank = {{ name = "mmr" }}' for model in (POP, MARKOV)]
    board = board_of(with_genres(tmp_path, protocol='name = "caser"', models=reranked))
    assert (board.metric, board.rows[0].model, board.apart) == ("ndcg_at_10", "markov", [])


@pytest.mark.parametrize("seeds", [1, 2, 3])
def test_v3_under_three_seeds_the_verdict_is_about_the_weights(tmp_path, seeds):
    path = write_benchmark(tmp_path, models=[CASER, MARKOV], top=f"seeds = {[*range(seeds)]}")
    notes = " ".join(tables.notes(board_of(path)))
    assert ("the verdict on caser is about these weights" in notes) == (seeds < 3)
    assert ("It beats" in notes) == (seeds == 3)


def test_the_papers_figures_are_shown_only_for_the_whole_dataset(tmp_path):
    path = write_benchmark(tmp_path, protocol=LAST_EVENT, models=[POP, MARKOV], top=PAPER)
    board = board_of(path)
    assert tables.rows_of(tables.published_columns(board)) == [
        ("model", "", "ndcg@10", "recall@10"),
        ("markov", "ours", "1.0000", "1.0000"),
        ("", "paper", "0.8000", "0.5000"),
        ("", "ratio", "1.25", "2.00"),
    ]
    assert "Paper: A \\& B" in tables.latex(board)
    assert "\\end{adjustbox}\n\n\\medskip\n\\begin{adjustbox}" in tables.latex(board)
    assert "aper" not in tables.markdown(board_of(path, as_of="2023-11-24"))


def test_labels_stay_text_in_the_exports(tmp_path):
    board = board_of(write_benchmark(tmp_path, models=[POP + "\nlabel = '<b>a|b_c & 5% \\x'"]))
    assert r"| \<b\>a\|b\_c \& 5% \\x |" in tables.markdown(board)
    latex = r"\textless{}b\textgreater{}a\textbar{}b\_c \& 5\% \textbackslash{}x &"
    assert latex in tables.latex(board)
