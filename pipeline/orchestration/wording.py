"""What Airflow's pages say of a benchmark and of its runs, in Markdown."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pipeline.definition.benchmark import Benchmark, Gate
from pipeline.publishing.bulletin import Bulletin, in_short
from pipeline.publishing.descriptions import as_text, linked
from pipeline.publishing.tracking.links import without_secrets
from pipeline.store.result import grouped

_LONGEST_CAUSE = 400


def summary_of(benchmark: Benchmark) -> str:
    """In plain text."""
    datasets, models = (
        [one.label for one in many] for many in (benchmark.datasets, benchmark.models)
    )
    return benchmark.description or f"Compares {in_short(models)} on {in_short(datasets)}."


def about(benchmark: Benchmark, has_gate: bool) -> str:
    def data(dataset: Any) -> str:
        source = dataset.settings.get("path")
        return dataset.label + (f" ({without_secrets(source)})" if isinstance(source, str) else "")

    gate = benchmark.gate or Gate()
    fall = f"a fall of over {gate.margin:.0%} in a model's {gate.metric or 'deciding metric'}"
    effect = "fails the run" if has_gate else "holds the alias back, but fails no run"
    facts = {
        "Data": ", ".join(map(data, benchmark.datasets)),
        "Protocols": ", ".join(one.label for one in benchmark.protocols),
        "Models": ", ".join(dict.fromkeys(one.label for one in benchmark.models)),
        "Seeds": ", ".join(map(str, benchmark.seeds)),
        "Gate": f"a fault in the data, or {fall}, {effect}",
        "File": str(benchmark.file),
    }
    lines = (f"- **{name}:** {as_text(text)}" for name, text in facts.items())
    return f"{as_text(summary_of(benchmark))}\n\n" + "\n".join(lines)


def about_broken(file: Path, cause: str) -> str:
    return (
        f"**This benchmark cannot run until its file is mended.**\n\n{as_text(f'{file}: {cause}')}"
    )


def note(
    failures: Mapping[str, str],
    skips: Mapping[str, str],
    bulletins: Sequence[Bulletin],
    links: Mapping[str, Any],
) -> list[str]:
    """The first two map a step's title to the reason. Airflow shows only the note's first line."""
    heads, rests = [*_steps("Failed", failures), *_steps("Skipped", skips)], []
    for one in sorted(bulletins, key=lambda one: one.verdict.state == "passed"):
        title = f"{one.title}: " * (len(bulletins) > 1)
        head = one.ruling[:2] if one.verdict.state != "passed" else [one.winner or one.shipping]
        heads.append(_shortened(title + " ".join(head)))
        rests += [as_text(title + line) for line in one.urgent_first if line not in head]
    if heads and (report := links.get("url")):
        heads[0] = f"{linked('Report', report)} - {heads[0]}"
    board = [linked("Leaderboard", links["runs_url"])] if links else []
    return [*heads, *rests[:1], *board, *rests[1:]]


def _steps(what: str, reasons: Mapping[str, str]) -> list[str]:
    """Steps with one cause share a line."""
    return [
        _shortened(f"{what}: {in_short(titles, 2)}: {reasons[titles[0]]}")
        for titles in grouped(reasons, reasons.get)
    ]


def _shortened(text: str) -> str:
    return as_text(text if len(text) <= _LONGEST_CAUSE else f"{text[:_LONGEST_CAUSE]}...")
