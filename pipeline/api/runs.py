"""The Python calls behind `seqbench run` and `seqbench split`."""

from collections.abc import Sequence
from pathlib import Path

from pipeline.api import out_folder
from pipeline.api.results import RunResults
from pipeline.config import Moment, parse_moment, past_moment
from pipeline.definition.benchmark import load_benchmark, narrows_nothing
from pipeline.definition.plan import plan, plan_splits
from pipeline.errors import SeqbenchError
from pipeline.settings import read_settings
from pipeline.steps.alerts import alerting
from pipeline.steps.job import Job
from pipeline.steps.shortcuts import check_once
from pipeline.steps.walking import walk


def run(
    benchmark: str | Path,
    *,
    datasets: Sequence[str] | None = None,
    protocols: Sequence[str] | None = None,
    models: Sequence[str] | None = None,
    seeds: int | Sequence[int] | None = None,
    as_of: Moment | None = None,
    force: bool = False,
    airflow: bool = False,
    jobs: int | None = None,
    out: str | Path | None = None,
) -> RunResults:
    """Runs a benchmark. Bad settings raise; steps that fail are listed in the result."""
    with alerting(benchmark) as alerts:
        chosen = load_benchmark(benchmark).narrowed(datasets, protocols, models, seeds)
        whole = narrows_nothing(datasets, protocols, models, seeds)
        job = Job(chosen, past_moment(as_of), force, read_settings(jobs), whole=whole)
        steps = plan(chosen)
        if out:
            out_folder.require_writable(out)
        check_once(chosen, job.settings)
        job.ledger.state()  # A damaged record is named before any work.
        if airflow:
            from pipeline.steps.dag_runner import walk_dag

            done = walk_dag(job)
        else:
            done = walk(job, steps)
        alerts.hear(job, steps, done)
        results = RunResults(job, steps, done)
        if out:
            results.write(Path(out))
    return results


def split(
    benchmark: str | Path,
    out: str | Path,
    *,
    datasets: Sequence[str] | None = None,
    protocols: Sequence[str] | None = None,
    as_of: Moment | None = None,
) -> list[Path]:
    """Writes `<out>/<dataset>/<protocol>.parquet` for each split, and returns the paths.

    A split with candidates also gets `<protocol>.candidates.parquet`.
    """
    from pipeline.data.split_files import SplitFiles

    chosen = load_benchmark(benchmark).narrowed(datasets, protocols)
    job, steps = Job(chosen, parse_moment(as_of)), plan_splits(chosen)
    out_folder.require_writable(out, (entry.label for entry in chosen.datasets))
    done, paths = walk(job, steps), []
    made = {"/".join(steps[one].place): done.refs[one] for one in steps.ids("split") if one in done}
    with out_folder.replacing(Path(out), [f"{stem}.candidates.parquet" for stem in made]) as draft:
        for stem, ref in made.items():
            for ending, rows in SplitFiles(job.store.get(ref)).exports().items():
                rows.sink_parquet(draft / f"{stem}{ending}", mkdir=True)
                paths.append(Path(out, f"{stem}{ending}"))
    if failures := done.failures_by_title(steps):
        raise SeqbenchError("\n".join(f"{title}: {why}" for title, why in failures.items()))
    return paths
