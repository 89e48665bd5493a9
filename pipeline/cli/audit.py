"""`seqbench audit`."""

from typing import TYPE_CHECKING

from pipeline.cli._options import AsOf, BenchmarkName, Datasets, Protocols, names

if TYPE_CHECKING:
    from pipeline.api.audits import Audit

_BAR_WIDTH = 30


def command(
    benchmark: BenchmarkName,
    datasets: Datasets = None,
    protocols: Protocols = None,
    as_of: AsOf = None,
) -> None:
    """Describe a benchmark's data and splits, without training."""
    from pipeline.api.audits import audit
    from pipeline.cli._failures import exit_if_any

    found = audit(benchmark, datasets=names(datasets), protocols=names(protocols), as_of=as_of)
    for (dataset, protocol), report in found.splits.items():
        print(f"{dataset} / {protocol}, fingerprint {report.fingerprint}")
        _show(report)
    exit_if_any(found.failures)


def _show(report: Audit) -> None:
    for title, rows in report.figures.items():
        print(f"\n{title}")
        for label, value in rows.items():
            text = value if isinstance(value, str) else f"{value:,}"
            print(f"  {label} {text.rjust(60 - len(label))}")
    for title, buckets in report.histograms.items():
        print(f"\n{title}")
        most = max(count for _, count in buckets)
        for label, count in buckets:
            print(f"  {label:>19} {count:>11,} {'#' * round(_BAR_WIDTH * count / most)}".rstrip())
    print()
