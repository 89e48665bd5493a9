"""Writes a paper's table in its three forms, the settings and the plots."""

from collections.abc import Sequence
from pathlib import Path

from pipeline.publishing.paper.appendix import topics
from pipeline.publishing.paper.contests import PaperTable
from pipeline.publishing.paper.latex import PREVIEW, latex_settings, latex_tables
from pipeline.publishing.paper.markdown import markdown_settings, markdown_tables
from pipeline.publishing.paper.rows import table_rows
from pipeline.publishing.paper.sweeps import sweep_plots

PLOTS = "sweep.*.*.pdf"


def write_paper(tables: Sequence[PaperTable], folder: Path) -> None:
    settings = topics([findings for table in tables for findings in table.splits])
    texts = {
        "table.tex": latex_tables(tables),
        "table.md": markdown_tables(tables),
        "table.csv": table_rows(tables).write_csv(),
        "settings.tex": latex_settings(settings),
        "settings.md": markdown_settings(settings),
        "preview.tex": PREVIEW,
    }
    for name, text in texts.items():
        (folder / name).write_text(text, encoding="utf-8")
    for table in tables:
        for name, content in sweep_plots(table):
            (folder / name).write_bytes(content)
