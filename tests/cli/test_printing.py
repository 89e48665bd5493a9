import io

import pytest
from rich.console import Console

from pipeline.cli._printing import show
from pipeline.evaluation.leaderboard import Board, Figure, Row
from pipeline.protocols.caser import CaserProtocol
from pipeline.store.result import COSTS


@pytest.mark.parametrize("width", [80, 100])
@pytest.mark.parametrize("label", ["[red]pop", "narm-mmr:relevance_weight=0.7:candidates=1000"])
def test_the_leaderboard_fits_and_cuts_no_figure(width, label):
    figures = dict.fromkeys(
        [*CaserProtocol.metrics, *COSTS], Figure(mean=0.5, spread=0.01, margin=0.02)
    )
    row = Row(model=label, seeds=[0, 1], figures=figures)
    paper = row.model_copy(
        update={"model": "bpr", "published": dict.fromkeys(CaserProtocol.metrics, 0.4)}
    )
    names = dict.fromkeys(["dataset", "protocol", "fingerprint"], "x")
    board = Board(
        **names, as_of=None, metric="map", select_by="map", users=9, sources=[], rows=[row, paper]
    )
    screen = io.StringIO()
    show(board, Console(file=screen, width=width, markup=False))
    text = screen.getvalue()
    header, _, first = text.splitlines()[2:5]
    assert max(map(len, text.splitlines())) <= width and "…" not in text
    assert header.split()[:3] == ["model", "map", "±95%"] and "train s" in header
    assert first.startswith(f"*  {label[:20]}") and "0.5000  0.0200" in first
    assert text.count("1.25") == 1 + len(CaserProtocol.metrics)
