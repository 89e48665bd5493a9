"""Finds a cached step's output without working out its key, which needs torch and our syntax trees.

A shortcut holds only while nothing has changed that a key could follow: not a byte of seqbench,
no installed library, the benchmark file, or an input. It is a note on this machine, and the store
still decides: each output that the step came upon must be there, and be sound.
"""

import json
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from pipeline.definition import components, plugins
from pipeline.definition.benchmark import Benchmark
from pipeline.definition.plan import Step
from pipeline.settings import Settings, bundled
from pipeline.steps.job import Job
from pipeline.store import keys
from pipeline.store.outputs import Output

# The others read files or the ledger, or have something to say each time.
_OF_INPUTS_ALONE = {
    *("split", "period", "audit", "tune", "train", "fit", "blend"),
    *("rank", "answer", "rerank", "score"),
}


def check_once(benchmark: Benchmark, settings: Settings) -> None:
    """`components.check`, unless it has passed for this file and installation."""
    note = _note(benchmark, settings, "checked")
    if not (note and note.exists()):
        components.check(benchmark)
        _write(note, [])


def by_shortcut(job: Job, step: Step, inputs: dict[str, Any], run: Callable[[], Output]) -> Output:
    if step.action not in _OF_INPUTS_ALONE:
        return run()
    given = {name: [one.ref, one.attempt] for name, one in inputs.items()}
    note = _note(job.benchmark, job.settings, keys.digest([job.date, step.id, given]))
    if note and not job.force and (found := _follow(job, note)):
        return found
    with job.store.noting() as met:
        output = run()
    _write(note, [(one.ref, one.attempt) for one in (*met, output)])
    return output


def _follow(job: Job, note: Path) -> Output | None:
    try:
        attempts = json.loads(note.read_bytes())
    except OSError, ValueError:
        return None
    found = {ref: job.store.sound(ref) for ref in dict(attempts)}
    is_same = all((one := found[ref]) and one.attempt == attempt for ref, attempt in attempts)
    return found[attempts[-1][0]] if is_same else None


def _write(note: Path | None, attempts: list[tuple[str, str]]) -> None:
    if note:
        with suppress(OSError):  # A home that cannot be written to is only slower.
            note.parent.mkdir(parents=True, exist_ok=True)
            note.write_text(json.dumps(attempts), encoding="utf-8")


def _note(benchmark: Benchmark, settings: Settings, name: str) -> Path | None:
    """None if the file names code or negatives of the user's own, which no stamp covers."""
    references = [one.name for one in (*benchmark.models, *benchmark.protocols)]
    references += [one.rerank.name for one in benchmark.models if one.rerank]
    if any(map(plugins.is_own, references)):
        return None
    for protocol in benchmark.protocols:
        candidates = protocol.load().candidates
        metrics = [*benchmark.metric_references(protocol), protocol.load().select_by]
        if (candidates and candidates.path) or any(map(plugins.is_own, metrics)):
            return None
    file = keys.digest([benchmark.name, str(benchmark.folder), benchmark.model_dump_json()])
    return settings.home / "cache" / "shortcuts" / _installation() / file / name


@cache
def _installation() -> str:
    sources = [*Path(__file__).parents[1].rglob("*.py"), *bundled("sql").iterdir()]
    libraries = [found.name for one in sys.path for found in Path(one).glob("*-info")]
    files = [(path.name, keys.file_digest(path)) for path in sorted(sources)]
    return keys.digest([sys.version, sorted(libraries), files])
