"""Gathers a run's results into results.csv, leaderboards and the report."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from pipeline.evaluation.leaderboard import comparable, leaderboard
from pipeline.ledger.contest import contender
from pipeline.ledger.history import History
from pipeline.publishing import tables
from pipeline.publishing.report import TEMPLATE
from pipeline.steps.job import Job
from pipeline.store import keys
from pipeline.store.outputs import Draft, Output
from pipeline.store.result import Result


def summarise(job: Job, results: list[Output], audits: list[Output]) -> Output:
    history = History(job.store, job.benchmark.name)
    own = [Result(output) for output in results]
    history.record(own)
    ranked = (
        own if any("trained" in one.sources for one in own) else _with_rivals(job, history, own)
    )

    splits = comparable(ranked)
    contenders = [contender(job.benchmark, history, group[0]) for group in splits]
    # Not later dates: a report that is made again after they have run stays the same.
    dated = [
        entry
        for entry in history.current()
        if entry.cell.as_of and (not job.as_of or entry.moment <= job.as_of)
    ]
    audit_of = {audit.recipe["split"]: audit for audit in audits}

    def build(draft: Draft) -> None:
        from pipeline.publishing.report.page import Section, write_report

        boards = [leaderboard(job.benchmark, group) for group in splits]
        draft.info["boards"] = [board.model_dump() for board in boards]
        _write_table(ranked, draft.folder / "results.csv")
        for name, export in (
            ("leaderboard.md", tables.markdown),
            ("leaderboard.tex", tables.latex),
        ):
            (draft.folder / name).write_text("\n".join(map(export, boards)), encoding="utf-8")
        sections = [
            Section(job, board, group, audit_of.get(board.fingerprint), best, dated)
            for board, group, best in zip(boards, splits, contenders, strict=True)
        ]
        write_report(job, sections, draft.folder)

    recipe = {
        "results": [one.identity for one in ranked],
        # A forced run keeps a result's identity and changes its costs.
        "costs": keys.digest([one.metrics for one in ranked]),
        "contenders": [one.model_dump() for one in contenders if one],
        "dated": keys.digest(sorted(entry.identity for entry in dated)),
        "audits": [audit.digest for audit in audits],
        "benchmark": job.benchmark.model_dump(include={"description", "published", "left_out"}),
        "template": keys.file_digest(TEMPLATE),
    }
    return job.cached("summarise", recipe, build, libraries=["altair", "vl-convert-python"])


def _with_rivals(job: Job, history: History, scored: Sequence[Result]) -> list[Result]:
    """Another tool's lists are ranked beside all that the benchmark has for the same split."""
    return [
        result
        for group in comparable(scored)
        for result in history.results(history.beside(group[0].cell, group[0].fingerprint))
        if result.cell.model in job.benchmark.model_labels or "trained" not in result.sources
    ]


def _write_table(results: Sequence[Result], path: Path) -> None:
    rows = [
        (*one.cell.entrant, one.cell.seed, part, metric, float(value))
        for one in results
        for part, values in one.metrics.items()
        for metric, value in values.items()
    ]
    pl.DataFrame(rows, tables.COLUMNS, orient="row").write_csv(path)
