"""Puts a batch of trials together with all earlier ones."""

from pipeline.steps.job import Job
from pipeline.store.outputs import Draft, Output


def collect(job: Job, split: Output, **batch: Output) -> Output:
    """Its info has the `trials` and the `best` one's settings. `split` only ties it to its data."""
    last = max(batch.values(), key=lambda one: one.recipe["trial"])
    by_number = {one["number"]: one for each in batch.values() for one in each.info["trials"]}
    trials = [by_number[number] for number in sorted(by_number)]

    def build(draft: Draft) -> None:
        complete = [one for one in trials if one["state"] == "complete"]
        best = max(complete, key=lambda one: one["value"] or 0.0)["settings"] if complete else {}
        draft.info = last.info | {"trials": trials, "best": best}

    # With the refs, `clean` keeps the whole search.
    recipe = last.recipe | {"batch": sorted(one.ref for one in batch.values()), "trials": trials}
    return job.store.make("tune", recipe, build)
