"""A paper's table and settings as Markdown."""

from collections.abc import Sequence

from pipeline.publishing.paper.appendix import Topic
from pipeline.publishing.paper.contests import PaperTable
from pipeline.publishing.paper.layout import STAR, Panel, Printed, caption, panels
from pipeline.publishing.tables import escape_markdown, rows_of

_STYLES = {None: "{}", 1: "**{}**", 2: "<ins>{}</ins>"}  # GitHub drops <u>.


def _cell(cell: Printed) -> str:
    text = _STYLES[cell.place].format(escape_markdown(cell.text + STAR * cell.is_starred))
    return f"{text} ±{cell.spread}" if cell.spread else text


def _table(rows: Sequence[Sequence[str]], numeric: Sequence[bool]) -> str:
    rule = ["--:" if one else ":--" for one in numeric]
    return "\n".join(f"| {' | '.join(row)} |" for row in [rows[0], rule, *rows[1:]])


def _panel(panel: Panel) -> str:
    datasets = [title for title, width in panel.datasets for _ in range(width)]
    head = [f"{dataset} {one}" for dataset, one in zip(datasets, panel.headings, strict=True)]
    body = [[*map(_cell, line)] for block in panel.blocks for line in block]
    return _table([["Model", *map(escape_markdown, head)], *body], [False, *[True] * len(head)])


def markdown_tables(tables: Sequence[PaperTable]) -> str:
    blocks = []
    for table in tables:
        blocks += [escape_markdown(caption(table)), *map(_panel, panels(table))]
    return "\n\n".join(blocks) + "\n"


def markdown_settings(topics: Sequence[Topic]) -> str:
    blocks = []
    for topic in topics:
        blocks += [f"### {escape_markdown(topic.title)}", escape_markdown(topic.text)]
        if topic.columns:
            rows = [[*map(escape_markdown, row)] for row in rows_of(topic.columns)]
            blocks.append(_table(rows, [column.numeric for column in topic.columns]))
    return "\n\n".join(blocks) + "\n"
