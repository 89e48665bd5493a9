import shutil
import subprocess

import numpy as np
import pytest

from pipeline.definition.benchmark import Published
from pipeline.publishing.paper.appendix import Topic
from pipeline.publishing.paper.contests import Criterion
from pipeline.publishing.paper.latex import PREVIEW, latex_settings, latex_tables
from pipeline.publishing.paper.layout import panels
from pipeline.publishing.paper.markdown import markdown_tables
from pipeline.publishing.tables import Column
from tests.publishing.paper.made_up import NDCG, findings, table_of

ODD = r"[a]*_1 & 50% #$ {x} \input{y} ~^ <b>|`--λ≥Δ"
METRICS = ["recall_at_10", "ndcg_at_10", "train_seconds", "peak_memory_mb"]


def large_table(models, datasets):
    rng = np.random.default_rng(0)
    labels = [ODD, *(f"model-{number}" for number in range(models - 2)), "ours"]
    splits = [
        findings(
            {label: rng.random((3, 50)) * (1 + (label == "ours")) / 8 for label in labels},
            METRICS,
            f"data_{number}",
        )
        for number in range(datasets)
    ]
    criteria = [Criterion.of_metric(METRICS[0], True), NDCG, *map(Criterion.of_cost, METRICS[2:])]
    figures = {label: {"ndcg_at_10": 0.0512} for label in labels[::2]}
    paper = Published(dataset="data_0", protocol="leave-one-out", source=ODD, figures=figures)
    return table_of(*splits, criteria=criteria, papers=[paper])


def test_32_models_on_one_dataset_are_one_table_with_the_published_figures():
    table = large_table(32, 1)
    (panel,) = panels(table)
    assert panel.headings == [
        "Recall@10",
        "NDCG@10",
        "Published",
        "Training (s) ↓",
        "Memory (MB) ↓",
    ]
    assert latex_tables([table]).count(r"\begin{table*}") == 1
    assert markdown_tables([table]).count("| 0.0512 |") == 16


def test_a_table_too_large_for_a_page_loses_no_figure():
    cut = list(panels(large_table(50, 3)))
    cells = [cell for one in cut for block in one.blocks for line in block for cell in line]
    assert len(cut) > 3 and sum(bool(cell.spread) for cell in cells) == 50 * 3 * 2


def test_a_label_stays_text_in_markdown():
    line = markdown_tables([table_of(findings({ODD: 0.1, "ours": 0.2}))]).splitlines()[4]
    assert line.startswith(r"| \[a\]\*\_1 \& 50% \#\$ {x} \\input{y} \~^ \<b\>\|\`--λ≥Δ | ")


@pytest.mark.stack
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize(("models", "datasets"), [(32, 1), (10, 6), (50, 2)])
def test_it_compiles_and_fits_its_pages(tmp_path, models, datasets):
    topic = Topic(ODD, ODD, [Column(ODD, [ODD, ODD], numeric=False), Column("b", ["1", "2"])])
    (tmp_path / "table.tex").write_text(latex_tables([large_table(models, datasets)]), "utf-8")
    (tmp_path / "settings.tex").write_text(latex_settings([topic] * 40), "utf-8")
    (tmp_path / "preview.tex").write_text(PREVIEW)
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "preview.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, errors="replace")
    assert done.returncode == 0, done.stdout
    assert "too large" not in done.stdout and "Overfull" not in done.stdout
