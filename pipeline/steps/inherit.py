"""Hands one entry's settings on to another, which trains with them as if they were its search's."""

from typing import Any

from pipeline import progress
from pipeline.definition.components import load_model_class
from pipeline.steps.job import Job
from pipeline.store.outputs import Output


def inherit(
    job: Job,
    name: str,
    searcher: str,
    settings: dict[str, Any],
    split: Output,
    tuned: Output | None = None,
) -> Output:
    """`settings` are those that the file gives. `split` only ties the step to its data."""
    search = tuned.info if tuned else {"trials": [], "best": {}}
    offered = search["best"] | settings
    known = load_model_class(name, job.benchmark.folder).Settings.key_names()
    if others := sorted(offered.keys() - known):
        progress.say(f"  left out, as '{name}' has no such setting: {', '.join(others)}", "dim")
    best = {key: value for key, value in offered.items() if key in known}
    told = {key: search[key] for key in search.keys() & {"trials", "sign"}}
    return job.note("inherit", **told, best=best, searcher=searcher, follows=tuned and tuned.ref)
