"""`--help`, a cached run, and each step of quickstart through the CLI, Python and the DAG."""

import statistics
import sys

from tests.speed.processes import seqbench, watch
from tests.speed.report import at_most

REPEATS = 3
PYTHON_CALL = "from pipeline import api; raise SystemExit(bool(api.run('quickstart').failures))"


def run(report, options):
    cli, python, dag = (options.scratch / way for way in ("cli", "python", "dag"))
    ways = {
        "CLI": lambda: seqbench(cli, "run", "quickstart"),
        "Python": lambda: watch([sys.executable, "-c", PYTHON_CALL], python),
        "DAG": lambda: seqbench(dag, "run", "quickstart", "--airflow"),
    }
    add = report.table(
        "Commands",
        ["Command", "Seconds", "Runs", "Peak MB", "Goal"],
        "Whole processes; the median of the runs. Each way starts on a new SEQBENCH_HOME.",
    )

    def measure(label, command, repeats=1, goal=None):
        runs = [command() for _ in range(repeats)]
        seconds = statistics.median(one.seconds for one in runs)
        peak = max(one.peak_mb for one in runs)
        add(label, seconds, repeats, peak, goal and at_most(seconds, goal, " s"))
        return runs[0]

    measure("seqbench --help", lambda: seqbench(cli, "--help"), REPEATS, goal=0.5)
    first = {}
    for way, command in ways.items():
        first[way] = measure(f"quickstart, {way}", command)
        repeats, goal = (REPEATS, 3) if way == "CLI" else (1, None)
        measure(f"quickstart, {way}, cached", command, repeats, goal)

    add = report.table(
        "Steps of quickstart",
        ["Step", *(f"{way} {unit}" for way in ways for unit in ("s", "peak MB"))],
        "Times are those that the run prints, with the imports that a step is first to need.",
    )
    for title in first["CLI"].steps:
        costs = (done.steps.get(title) for done in first.values())
        add(title, *(v for c in costs for v in ((c.seconds, c.peak_mb) if c else (None, None))))
    between = (d.seconds - sum(cost.seconds for cost in d.steps.values()) for d in first.values())
    add("outside the steps", *(value for seconds in between for value in (seconds, None)))
