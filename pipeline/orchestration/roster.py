"""The benchmarks that become DAGs, the DAG file of each, and those that cannot become one.

Airflow limits the time for each DAG file, and drops all of its DAGs beyond that. So the benchmarks
are dealt out to a fixed number of files, each with a budget of steps.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from pipeline.definition.benchmark import Benchmark, benchmark_files, load_benchmark
from pipeline.definition.ending import add_consequences, add_ending
from pipeline.definition.plan import MAX_STEPS, TRIALS_A_BATCH, Plan, plan
from pipeline.errors import reason
from pipeline.settings import read_settings
from pipeline.steps.dag_runner import read_request
from pipeline.store.names import slug

PARTS = 8  # dags/ has a file for each.
STEPS_IN_A_PART = MAX_STEPS


@dataclass
class Roster:
    parts: list[list[Benchmark]] = field(default_factory=lambda: [[] for _ in range(PARTS)])
    problems: list[str] = field(default_factory=list)
    broken: dict[Path, str] = field(default_factory=dict)  # The cause, by file.

    @property
    def benchmarks(self) -> list[Benchmark]:
        return [benchmark for part in self.parts for benchmark in part]

    def refuse(self, file: Path, cause: str) -> None:
        self.problems.append(f"{file}: {cause}")
        self.broken[file] = cause

    def planned(self, benchmarks: Iterable[Benchmark]) -> list[tuple[Benchmark, Plan]]:
        """Those that have no plan are added to `problems`."""
        found = []
        for benchmark in benchmarks:
            try:
                if benchmark.wake_on:  # Or one that Airflow refuses would take other DAGs with it.
                    from pipeline.orchestration.assets import waking_assets

                    waking_assets(benchmark)
                found.append((benchmark, plan(benchmark)))
            except Exception as error:
                self.refuse(benchmark.file, reason(error))
        return found


def read_roster(dag_id: str | None = None) -> Roster:
    """It plans nothing, as every DAG file reads it. With `dag_id`, it has only that benchmark."""
    found, folder = Roster(), read_settings().benchmarks
    if request := read_request():
        found.parts[0].append(request.benchmark)
        return found
    if folder and not folder.is_dir():
        found.problems.append(f"SEQBENCH_BENCHMARKS: there is no folder {folder}")
    benchmarks = []
    for name, path in benchmark_files().items():
        if dag_id in (None, slug(name)):
            try:
                benchmarks.append(load_benchmark(path))
            except Exception as error:
                found.refuse(path, reason(error))
    _deal(benchmarks, found)
    return found


def problems() -> list[str]:
    found = read_roster()
    found.planned(found.benchmarks)
    return found.problems


def most_steps(benchmark: Benchmark) -> int:
    """The size of its plan if no two entries share work."""
    trials = benchmark.tuning.trials if benchmark.tuning else 0
    ending = Plan()
    add_ending(ending)
    add_consequences(ending, benchmark)
    count = len(ending)
    # Counted, as planning thousands of steps in every DAG file would take too long.
    for dataset, protocol in benchmark.splits:
        models = benchmark.models_for(dataset, protocol)
        count += 4  # From `fetch` to `audit`.
        searched = sum(one.tune and not (one.of or one.tuned_from) for one in models)
        if trials and searched and protocol.load().rolls:
            count += 1  # `period`
        for model in models:
            count += len(benchmark.seeds) * (4 if model.rerank else 3)
            count += bool(model.tuned_from)
        count += (trials + math.ceil(trials / TRIALS_A_BATCH)) * searched
    return count


def _deal(benchmarks: list[Benchmark], roster: Roster) -> None:
    """The smallest first, so that none loses its place to a larger one."""
    sizes = {benchmark.name: most_steps(benchmark) for benchmark in benchmarks}
    part, room = 0, STEPS_IN_A_PART
    for benchmark in sorted(benchmarks, key=lambda one: (sizes[one.name], one.name)):
        size = sizes[benchmark.name]
        takes = size if size <= STEPS_IN_A_PART // 2 else STEPS_IN_A_PART
        if takes > room:
            part, room = part + 1, STEPS_IN_A_PART
        room -= takes
        if part < PARTS:
            roster.parts[part].append(benchmark)
        else:
            roster.refuse(
                benchmark.file,
                f"there is no room for its {size:,} steps, as smaller "
                f"benchmarks fill all {PARTS} DAG files. Make it smaller, move another out of the "
                "folder, or use `seqbench run`",
            )
