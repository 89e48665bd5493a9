"""A paper's table and settings as LaTeX, which needs only booktabs and graphicx."""

import re
import unicodedata
from collections.abc import Iterator, Sequence

from pipeline.publishing.paper.appendix import Topic
from pipeline.publishing.paper.contests import PaperTable
from pipeline.publishing.paper.layout import MOST_LINES, STAR, Panel, Printed, caption, panels
from pipeline.publishing.tables import escape_latex, rows_of
from pipeline.store.names import slug

# pdfLaTeX stops at these characters, which labels often hold.
_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)
_SYMBOLS = {
    unicodedata.lookup(
        f"GREEK {'SMALL' if name.islower() else 'CAPITAL'} LETTER {name.replace('mbda', 'mda')}"
    ): rf"$\{name}$"
    for name in _GREEK.split()
} | {
    "\N{MINUS SIGN}": "$-$",
    "↓": r"$\downarrow$",
    "≤": r"$\leq$",
    "≥": r"$\geq$",
    "≈": r"$\approx$",
    "∞": r"$\infty$",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
}
_STYLES = {1: "textbf", 2: "underline"}


def _text(text: str) -> str:
    escaped = escape_latex(unicodedata.normalize("NFC", " ".join(text.split())))
    return re.sub(r"-(?=-)", "-{}", escaped).translate(str.maketrans(_SYMBOLS))


def _cell(cell: Printed) -> str:
    text = _text(cell.text)
    if cell.place:
        text = rf"\{_STYLES[cell.place]}{{{text}}}"
    if cell.spread:
        text += rf"{{\scriptsize$\pm${cell.spread}}}"
    return text + f"$^{{{STAR}}}$" * cell.is_starred


def _line(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def _tabular(alignment: str, head: list[str], blocks: list[list[str]]) -> list[str]:
    """It shrinks if it is wider than the text."""
    return [
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        *head,
        *(line for block in blocks for line in (r"\midrule", *block)),
        r"\bottomrule",
        r"\end{tabular}}",
    ]


def _panel(panel: Panel) -> list[str]:
    titles, rules, last = [""], [], 1
    for title, width in panel.datasets:
        titles.append(rf"\multicolumn{{{width}}}{{c}}{{{_text(title)}}}")
        rules.append(rf"\cmidrule(lr){{{last + 1}-{last + width}}}")
        last += width
    head = [_line(titles), " ".join(rules), _line(["Model", *map(_text, panel.headings)])]
    blocks = [[_line([*map(_cell, line)]) for line in block] for block in panel.blocks]
    return _tabular("l" + "".join("r" if cost else "c" for cost in panel.costs), head, blocks)


def _pages(table: PaperTable) -> Iterator[list[Panel]]:
    page: list[Panel] = []
    for panel in panels(table):
        if page and sum(one.height for one in [*page, panel]) > MOST_LINES:
            yield page
            page = []
        page.append(panel)
    yield page


def latex_tables(tables: Sequence[PaperTable]) -> str:
    lines = [r"% Needs \usepackage{booktabs,graphicx}."]
    for table in tables:
        label = rf"\label{{tab:{slug(table.protocol)}}}"
        for number, page in enumerate(_pages(table)):
            words = f"Test results under {table.protocol}, continued." if number else caption(table)
            lines += [r"\begin{table*}[tp]", r"\centering\small\setlength{\tabcolsep}{4pt}"]
            lines.append(rf"\caption{{{_text(words)}}}{'' if number else label}")
            for panel in page:
                lines += [r"\par\medskip", *_panel(panel)]
            lines += [r"\end{table*}", ""]
    return "\n".join(lines)


def latex_settings(topics: Sequence[Topic]) -> str:
    """No floats, of which LaTeX can hold only so many."""
    lines = [r"% Needs \usepackage{booktabs,graphicx}."]
    for topic in topics:
        lines.append(rf"\paragraph{{{_text(topic.title)}}}")
        lines.append(rf"\leavevmode{{\raggedright {_text(topic.text)}\par}}")
        if topic.columns:
            head, *body = [_line([*map(_text, row)]) for row in rows_of(topic.columns)]
            alignment = "".join("r" if column.numeric else "l" for column in topic.columns)
            lines += [r"\begin{center}\small", *_tabular(alignment, [head], [body])]
            lines.append(r"\end{center}")
        lines.append("")
    return "\n".join(lines)


PREVIEW = r"""\documentclass{article}
\usepackage[margin=2cm]{geometry}
\usepackage{booktabs,graphicx}
\begin{document}
\input{table.tex}
\clearpage
\section*{Settings}
\input{settings.tex}
\end{document}
"""
