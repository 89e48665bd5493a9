"""Picks each split's contender for the `champion` alias, on the validation part alone."""

from statistics import fmean

from pydantic import BaseModel

from pipeline.definition.benchmark import Benchmark
from pipeline.definition.plan import slug
from pipeline.evaluation.measures import yardstick
from pipeline.ledger.history import History
from pipeline.store.result import Result, grouped

ALIAS = "champion"


class Contender(BaseModel):
    registry_name: str
    model: str
    identity: str  # Of its best seed's result.
    metric: str
    value: float  # The mean over seeds.
    absent: list[str]  # The file's models that have no result on this split.

    @property
    def uri(self) -> str:
        return f"models:/{self.registry_name}@{ALIAS}"


def contender(benchmark: Benchmark, history: History, result: Result) -> Contender | None:
    """Among all current results on `result`'s split, so that a narrowed run meets the others."""
    cell = result.cell
    here = [(d, p) for d, p in benchmark.splits if (d.label, p.label) == cell.entrant[:2]]
    labels = {
        *benchmark.left_out,
        *(m.label for split in here for m in benchmark.models_for(*split)),
    }
    field = [
        entry
        for entry in history.beside(cell, result.fingerprint)
        if entry.cell.model in labels and "validation" in entry.metrics
    ]
    if not field:
        return None
    by = yardstick(benchmark, cell.protocol, [entry.metrics["validation"] for entry in field])
    value = {entry.identity: by.sign * entry.metrics["validation"][by.metric] for entry in field}
    # Sorted, so that a tie does not go to whichever ran last.
    field.sort(key=lambda entry: (entry.cell.model, entry.cell.seed))
    means = [
        (fmean(value[entry.identity] for entry in seeds), seeds)
        for seeds in grouped(field, lambda entry: entry.cell.model)
    ]
    mean, seeds = max(means, key=lambda pair: pair[0])
    best = max(seeds, key=lambda entry: value[entry.identity])
    return Contender(
        registry_name=".".join(map(slug, (benchmark.name, cell.dataset, cell.protocol))),
        model=best.cell.model,
        identity=best.identity,
        metric=by.metric,
        value=by.sign * mean,
        absent=sorted(labels - {entry.cell.model for entry in field}),
    )
