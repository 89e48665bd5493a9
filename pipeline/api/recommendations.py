"""The Python call behind `seqbench recommend`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.definition.benchmark import load_benchmark
from pipeline.definition.recommending import Recommending
from pipeline.errors import SeqbenchError
from pipeline.steps.job import Job

if TYPE_CHECKING:
    from pipeline.steps.recommending.outcome import Recommended


def recommend(
    benchmark: str | Path,
    out: str | Path,
    *,
    k: int = 10,
    users: str | Path | None = None,
    only: str | Path | None = None,
    encoding: str = "utf-8",
    item_vectors: str | Path | None = None,
    datasets: Sequence[str] | None = None,
    protocols: Sequence[str] | None = None,
) -> Recommended:
    """Writes the champion's lists, from the users' latest histories, as Parquet or CSV."""
    from pipeline.steps.recommending.lists import write_lists

    whole = load_benchmark(benchmark)
    splits = whole.narrowed(datasets, protocols).splits
    if len(splits) > 1:
        names = ", ".join(f"{dataset.label} / {protocol.label}" for dataset, protocol in splits)
        raise SeqbenchError(
            f"{whole.name} has a champion for each of {names}; choose one with --datasets and "
            "--protocols"
        )
    paths = {"out": out, "users": users, "only": only, "item_vectors": item_vectors}
    given = {name: _from_here(path) for name, path in paths.items() if path is not None}
    labels = {"dataset": splits[0][0].label, "protocol": splits[0][1].label}
    wanted = Recommending.parse(given | labels | {"k": k, "encoding": encoding}, "recommend")
    return write_lists(Job(whole), wanted)


def _from_here(path: str | Path) -> str:
    """What is no path stays as it is, to be refused."""
    return str(Path(path).expanduser().absolute() if path and "://" not in str(path) else path)
