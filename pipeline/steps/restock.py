"""Gives today's stock to a champion that was packed on an earlier day."""

import shutil
from typing import TYPE_CHECKING

from pipeline.ledger.state import Standing
from pipeline.steps.job import Job
from pipeline.steps.period import served_events
from pipeline.steps.stored import results_of
from pipeline.store.outputs import Draft, Output
from pipeline.store.result import Result

if TYPE_CHECKING:
    from pipeline.recommender.stocktaking import Stocktaking


def restocked(job: Job, standing: Standing) -> Output | None:
    """The champion's package, with the same code and weights. None if its own is up to date."""
    champion, latest = standing.champion, standing.stock_round
    if not (champion and latest) or champion.record in latest.records:
        return None
    results, prepared = results_of(job, [champion.record]), job.store.find(latest.data[-1])
    package = results[0].sources.get("packed") if results else None
    if not (package and prepared and (today := stocktaking(results[0], package, prepared))):
        return None
    if today.digest == package.recipe.get("stock"):
        return None

    def build(draft: Draft) -> None:
        from pipeline.recommender.contents import replace_stock

        for name in package.files:
            shutil.copyfile(package.path(name), draft.folder / name)
        replace_stock(draft.folder, today.stock())
        draft.info = package.info

    recipe = {"package": package.key, "stock": today.digest}
    return job.store.make("pack", recipe, build)


def stocktaking(result: Result, package: Output, prepared: Output) -> Stocktaking | None:
    """Compares the prepared items with the package's. None if the dataset describes none."""
    if "items.parquet" not in prepared.files:
        return None
    from pipeline.data.split_files import SplitFiles
    from pipeline.recommender.stocktaking import Stocktaking

    files = SplitFiles(served_events(result.sources))
    return Stocktaking(files, prepared.path("items.parquet"), package.info["reads_vectors"])
