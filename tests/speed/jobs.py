"""A comparison and a search, one step at a time and side by side."""

from tests.speed.files import read_figures, write_benchmark
from tests.speed.processes import seqbench
from tests.speed.report import at_least

GOAL, TRIALS = 1.5, 20
COMPARED = ("sasrec", "hstu", "gru4rec", "narm", "caser", "fossil", "ease", "transitions")


def run(report, options):
    add = report.table(
        "Whole commands on ml-100k, leave-one-out, each on a new SEQBENCH_HOME",
        [
            *("Work", "--jobs 1 s", "Default s", "Times faster", "Goal", "Peak MB"),
            "Largest change of NDCG@10",
        ],
    )
    for work, models, top, goal in (
        (f"{len(COMPARED)} models", COMPARED, "", GOAL),
        (f"{TRIALS} trials", [options.searched], f"tuning = {{ trials = {TRIALS} }}\n", None),
    ):
        folder = options.scratch / work
        path = write_benchmark(
            folder, "ml-100k", "leave-one-out", [{"name": one} for one in models]
        )
        path.write_text(top + path.read_text())
        runs, figures = [], []
        for home, arguments in ((folder / "one", ["--jobs", 1]), (folder / "default", [])):
            runs.append(seqbench(home, "run", path, "--out", home / "out", *arguments))
            figures.append(read_figures(home / "out"))
        keys = ((model, "ndcg_at_10") for model in models)
        change = max(abs(figures[0][key] - figures[1][key]) for key in keys)
        ratio = runs[0].seconds / runs[1].seconds
        seconds = (one.seconds for one in runs)
        add(work, *seconds, ratio, goal and at_least(ratio, goal), runs[1].peak_mb, f"{change:.4f}")
