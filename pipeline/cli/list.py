"""`seqbench list`."""

from typing import get_args

from pipeline.definition import plugins
from pipeline.errors import SeqbenchError


def command() -> None:
    """List the benchmarks, datasets, protocols, models, re-rankers and metrics."""
    from pipeline.definition.benchmark import benchmark_files, load_benchmark

    print("benchmarks")
    for name, path in benchmark_files().items():
        try:
            description = load_benchmark(path).description
        except SeqbenchError as error:
            description = f"broken: {error}"
        print(f"  {name:16}{description}")
    for family in get_args(plugins.Family):
        print(f"\n{family}s")
        for name, path in plugins.offered(family).items():
            shown = name.replace("-", "_") if family == "metric" else name
            print(f"  {shown:16}{plugins.summary(path)}")
