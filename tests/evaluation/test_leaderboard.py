import numpy as np
import pytest

from pipeline.evaluation.leaderboard import comparable, leaderboard
from pipeline.publishing import tables
from tests.examples import write_benchmark
from tests.verdicts import CASER, LAST_EVENT, MARKOV, POP, scored, with_genres

pytestmark = pytest.mark.usefixtures("mlflow_client")

PAPER = """
    [[published]]
    dataset = "shop"
    protocol = "leave-one-out"
    source = "A & B"
    figures.markov = { ndcg_at_10 = 0.8, recall_at_10 = 0.5 }
"""


def board_of(path, **options):
    results = scored(path, **options)
    return leaderboard(results.job.benchmark, results.results)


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
    figure = leaderboard(results.job.benchmark, results.results).rows[0].figures["map"]
    assert (figure.mean, figure.spread) == pytest.approx((np.mean(values), np.std(values, ddof=1)))
    assert figure.margin > figure.spread > 0


def test_a_metric_that_should_be_low_sorts_upwards(tmp_path):
    protocol = LAST_EVENT + '\nselect_by = "gini_at_10"'
    board = board_of(write_benchmark(tmp_path, protocol=protocol, models=[POP, MARKOV]))
    assert [(row.model, row.p_value) for row in board.rows] == [("markov", None), ("pop", None)]


def test_with_a_list_only_entry_all_are_ranked_by_a_metric_they_share(tmp_path):
    reranked = MARKOV + '\nrerank = { name = "mmr" }'
    board = board_of(with_genres(tmp_path, protocol='name = "caser"', models=[POP, reranked]))
    assert (board.metric, board.rows[0].model) == ("ndcg_at_10", "markov")
    assert "map" not in board.rows[0].figures
    assert "Sorted by ndcg@10, as not all entries have map" in tables.markdown(board)


def test_other_fingerprints_are_never_ranked_together(tmp_path):
    path = write_benchmark(tmp_path, protocol=LAST_EVENT)
    early, late = (scored(path, as_of=date).results for date in ("2023-11-22", "2023-11-24"))
    assert comparable(early + late) == [early, late]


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
