"""From the raw file to a stated quality, on a new SEQBENCH_HOME."""

from pathlib import Path

from tests.speed.files import read_figures
from tests.speed.processes import seqbench
from tests.speed.report import at_least

# The benchmark file, its test metric and target, its rival's option, the ratio, and seeds.
RACES = (
    ("caser-to-quality", "map", 0.17, "authors_to_quality", 10, [0]),
    # Its settings were chosen with seed 0.
    ("time-to-record", "ndcg_at_10", 0.217, "rectools_epoch", 1, [1, 2, 3]),
    ("horizon-defaults", "ndcg_at_10", 0.236, "rectools_epoch", 0.25, [0]),
)


def from_raw_file(options, name, metric="ndcg_at_10", seed=0):
    """The whole command for one of this folder's benchmark files, and its test figure."""
    home, benchmark = options.scratch / f"{name}-{seed}", options.scratch / f"{name}.toml"
    text = Path(__file__).with_name(benchmark.name).read_text()
    benchmark.write_text(f"seeds = [{seed}]\n" + text.replace('"ml-1m"', f'"{options.dataset}"'))
    done = seqbench(home, "run", benchmark, "--out", home / "out")
    (value,) = (v for key, v in read_figures(home / "out").items() if key[1] == metric)
    return done, value


def run(report, options):
    add = report.table(
        f"Raw file to quality on {options.dataset}",
        [
            *("Benchmark", "Metric", "Test", "Quality goal", "Scored after s", "Command s"),
            *("Peak MB", "Rival", "Rival s", "Times faster", "Goal"),
        ],
        "The ratio is for the whole command, with start-up, MLflow and the report.",
    )
    runs = {}
    chosen = (race for race in RACES if not options.races or race[0] in options.races)
    races = ((*race, seed) for *race, seeds in chosen for seed in seeds)
    for file, metric, target, rival, goal, seed in races:
        done, value = from_raw_file(options, file, metric, seed)
        runs[name := f"{file}, seed {seed}"] = done
        (scored,) = (cost.ended for title, cost in done.steps.items() if title.startswith("score"))
        row = [name, metric, f"{value:.4f}", at_least(value, target), scored, done.seconds]
        row += [done.peak_mb, f"--{rival.replace('_', '-')}"]
        if theirs := getattr(options, rival):
            ratio = theirs / done.seconds
            row += [theirs, ratio, at_least(ratio, goal) if value >= target else "quality MISSED"]
        add(*row)
    add = report.table("Steps", ["Benchmark", "Step", "Seconds", "Peak MB"])
    for name, done in runs.items():
        for title, cost in done.steps.items():
            add(name, title.split()[0], cost.seconds, cost.peak_mb)
