"""Gathers a run's results into one table."""

from pipeline.job import Job
from pipeline.result import Result
from pipeline.store import Draft, Output


def summarise(job: Job, results: list[Output]) -> Output:
    def build(draft: Draft) -> None:
        import polars as pl

        rows = [
            (
                one.cell.dataset,
                one.cell.protocol,
                one.cell.model,
                one.cell.seed,
                part,
                metric,
                float(value),
            )
            for one in (Result(job.store, output) for output in results)
            for part, values in one.metrics.items()
            for metric, value in values.items()
        ]
        columns = ["dataset", "protocol", "model", "seed", "part", "metric", "value"]
        pl.DataFrame(rows, columns, orient="row").write_csv(draft.folder / "results.csv")

    # A forced run keeps a result's key and changes its costs, so the attempt counts too.
    recipe = {
        "results": {output.ref: output.attempt for output in results},
        "order": [output.ref for output in results],
    }
    return job.cached("summarise", recipe, build)
