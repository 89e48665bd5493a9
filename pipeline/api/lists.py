"""What `seqbench score` does: another tool's lists go onto a benchmark's leaderboard."""

from collections.abc import Sequence
from pathlib import Path

from pipeline.api import out_folder
from pipeline.api.results import RunResults
from pipeline.config import Config, Moment, past_moment
from pipeline.data.reading import Dialect
from pipeline.definition.benchmark import Benchmark, load_benchmark
from pipeline.definition.components import check_metrics
from pipeline.definition.ending import add_ending
from pipeline.definition.entries import ModelLabel
from pipeline.definition.plan import Plan, place_of
from pipeline.errors import SeqbenchError, unknown_name
from pipeline.evaluation.lists import Lists
from pipeline.steps.job import Job
from pipeline.steps.walking import walk

_OUTPUTS = ("lists.parquet", "results.csv")


class _Name(Config):
    name: ModelLabel


def score(
    benchmark: str | Path,
    lists: str | Path,
    name: str,
    *,
    datasets: Sequence[str] | None = None,
    protocols: Sequence[str] | None = None,
    model: str | None = None,
    as_of: Moment | None = None,
    encoding: str = "utf-8",
    out: str | Path | None = None,
) -> RunResults:
    """Scores the file `lists` as the model `name`. `model` picks one from a file of several."""
    chosen = load_benchmark(benchmark).narrowed(datasets, protocols)
    _Name.parse({"name": name}, "score")
    if any(name in (entry.label, entry.group) for entry in chosen.models):
        raise SeqbenchError(f"'{name}' is one of {chosen.name}'s own models; choose another name")
    check_metrics(chosen)
    job = Job(chosen, past_moment(as_of))
    path = Path(lists).expanduser()
    if out:
        if path.resolve() in [Path(out, file).resolve() for file in _OUTPUTS]:
            raise SeqbenchError(f"--out would overwrite {path}; choose another folder")
        out_folder.require_writable(out)
    with job.store.scratch() as scratch:
        dialect = Dialect.parse({"encoding": encoding}, "score")
        given = Lists.read(path, dialect, scratch)
        steps = _plan(chosen, _one_model(given, model), name)
        results = RunResults(job, steps, walk(job, steps))
    if out:
        results.write(Path(out))
    return results


def _one_model(lists: Lists, model: str | None) -> Lists:
    models = lists.values("model")
    if model and model not in models:
        raise SeqbenchError(f"{lists.table.name}: {unknown_name('model', model, models)}")
    if not model and len(models) > 1:
        raise SeqbenchError(
            f"{lists.table.name} has lists of {', '.join(models)}; pick one with --model"
        )
    return lists.only("model", model) if model else lists


def _plan(benchmark: Benchmark, lists: Lists, name: str) -> Plan:
    for label, entries in (("dataset", benchmark.datasets), ("protocol", benchmark.protocols)):
        if len(entries) > 1 and not lists.values(label):
            raise SeqbenchError(
                f"which {label} are the lists for? Give --{label}s one of "
                f"{', '.join(entry.label for entry in entries)}, or add a column '{label}'"
            )
    steps = Plan()
    for dataset, protocol in benchmark.splits:
        here = lists.only("dataset", dataset.label).only("protocol", protocol.label)
        for seed in [] if here.is_empty else here.values("seed") or [0]:
            split = steps.add_split(dataset, protocol)
            steps.add_audit(split)
            arguments = {"protocol": protocol, "lists": here.only("seed", seed)}
            place = place_of(dataset, protocol, name, seed)
            ranked = steps.add("adopt", place, arguments, split=split)
            steps.add_result(dataset, protocol, name, seed, split=split, ranked=ranked)
    if not steps:
        labels = ", ".join(lists.values("dataset") + lists.values("protocol"))
        raise SeqbenchError(f"{lists.table.name} is for {labels}: no split of {benchmark.name}")
    add_ending(steps)
    return steps
