"""The benchmarks that become DAGs, and the files that cannot."""

from dataclasses import dataclass, field

from pipeline.definition.benchmark import Benchmark, benchmark_files, load_benchmark
from pipeline.definition.plan import Plan, plan
from pipeline.errors import reason
from pipeline.settings import read_settings
from pipeline.steps.dag_runner import read_request
from pipeline.store.names import slug


@dataclass
class Catalogue:
    planned: list[tuple[Benchmark, Plan]] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def read_catalogue(dag_id: str | None = None) -> Catalogue:
    """With `dag_id`, only that benchmark: each task parses its DAG's file again."""
    if request := read_request():
        return Catalogue([(request.benchmark, plan(request.benchmark))])
    found, folder = Catalogue(), read_settings().benchmarks
    if folder and not folder.is_dir():
        found.problems.append(f"SEQBENCH_BENCHMARKS: there is no folder {folder}")
    for name, path in benchmark_files().items():
        if dag_id in (None, slug(name)):
            try:
                benchmark = load_benchmark(path)
                found.planned.append((benchmark, plan(benchmark)))
            except Exception as error:
                found.problems.append(f"{path}: {reason(error)}")
    return found
