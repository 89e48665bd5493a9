"""Turns rankings into metrics, and files the result under its labels."""

from typing import Any

from pipeline.definition.components import list_length, load_metrics
from pipeline.definition.entries import DatasetEntry, ProtocolEntry
from pipeline.steps.job import Job
from pipeline.steps.pack import pack
from pipeline.store.outputs import Draft, Output


def score(
    job: Job,
    dataset: DatasetEntry,
    protocol: ProtocolEntry,
    label: str,
    seed: int,
    prepared: Output | None = None,
    **sources: Output,
) -> Output:
    """`sources` holds split and ranked, and those of trained, tuned and reranked that exist."""
    split, answers = sources["split"], sources.get("reranked", sources["ranked"])
    metrics, length = load_metrics(job.benchmark, protocol), list_length(job.benchmark, protocol)
    if reach := answers.info.get("reach"):
        metrics = {name: metric for name, metric in metrics.items() if metric.cutoff <= reach}

    def build(draft: Draft) -> None:
        from pipeline.data.split_files import SplitFiles
        from pipeline.evaluation.scoring import write_scores

        write_scores(SplitFiles(split), answers, metrics, length, draft)

    recipe: dict[str, Any] = {
        "split": split.digest,
        "answers": answers.digest,
        "metrics": list(metrics),
        "length": length,
    }
    scored = job.cached("score", recipe, build, map(type, metrics.values()), ["numpy", "polars"])
    cell = job.cell(dataset.label, protocol.label, label, seed)
    if "trained" in sources:
        name = next(m.name for m in job.benchmark.models_for(dataset, protocol) if m.label == label)
        sources["packed"] = pack(job, name, length, sources, prepared)
    refs = {role: output.ref for role, output in (sources | {"scored": scored}).items()}
    return job.store.make(
        "result", {"cell": cell.model_dump(), "refs": refs}, lambda _: None, job.force
    )
