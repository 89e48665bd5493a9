"""Gives today's stock to a champion that was packed on an earlier day."""

import shutil
from dataclasses import replace

from pipeline.ledger.state import Standing
from pipeline.steps.job import Job
from pipeline.steps.period import served_events
from pipeline.steps.stored import results_of
from pipeline.store.outputs import Draft, Output


def restocked(job: Job, standing: Standing) -> Output | None:
    """The champion's package, with the same code and weights. None if its own is up to date."""
    champion, latest = standing.champion, standing.stock_round
    if not (champion and latest) or champion.record in latest.records:
        return None
    results, prepared = results_of(job, [champion.record]), job.store.find(latest.data[-1])
    package = results[0].sources.get("packed") if results else None
    if not (package and prepared and "items.parquet" in prepared.files):
        return None

    from pipeline.data.split_files import SplitFiles
    from pipeline.recommender.contents import Contents
    from pipeline.recommender.stocktaking import Stocktaking

    files = SplitFiles(served_events(results[0].sources))
    today = Stocktaking(files, prepared.path("items.parquet"), package.info["reads_vectors"])
    if today.digest == package.recipe.get("stock"):
        return None

    def build(draft: Draft) -> None:
        with job.store.scratch() as scratch:
            package.link_into(scratch)
            replace(Contents.read(scratch), stock=today.stock()).write(draft.folder)
        shutil.copy(package.path(package.info["code"]), draft.folder)
        draft.info = package.info

    recipe = {"package": package.key, "stock": today.digest}
    return job.store.make("pack", recipe, build)
