"""Packs a result's model with all that it needs, its code included, and puts queries to one."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pipeline.data.ranking import Ranking
from pipeline.data.split import Queries
from pipeline.definition import plugins
from pipeline.definition.components import load_model, load_model_class, load_trained
from pipeline.recommender.bundle import Bundle
from pipeline.steps.contents import contents_of
from pipeline.steps.job import Job
from pipeline.steps.period import served_events, weights_of
from pipeline.store import keys
from pipeline.store.outputs import Draft, Output

if TYPE_CHECKING:
    from pipeline.data.split_files import SplitFiles

_CODE = "code.zip"


def pack(
    job: Job, name: str, length: int, sources: dict[str, Output], prepared: Output | None = None
) -> Output:
    """The model that answered the test part or, under a rolling protocol, the one after it.

    `sources` holds split, trained and maybe reranked. `prepared` tells what is on sale today.
    """
    from pipeline.data.split_files import SplitFiles
    from pipeline.models._horizon_settings import as_stored
    from pipeline.recommender import entry
    from pipeline.recommender.stocktaking import Stocktaking

    split, trained, folder = served_events(sources), sources["trained"], job.benchmark.folder
    (fit, file), rolls = weights_of(trained, "served"), "fits" in trained.info
    if "model" not in trained.info:  # Of format 1, whose digest of code no code has today.
        settings = as_stored(load_model_class(name, folder), trained.recipe["settings"])
        kind, config = load_model(name, settings, folder)
    else:
        kind, config = load_trained(name, trained, folder)
    rerank = _reranker(sources["reranked"]) if "reranked" in sources else None
    classes = [kind, plugins.load("reranker", rerank["name"])] if rerank else [kind]
    files, today = SplitFiles(split), None
    if prepared and "items.parquet" in prepared.files:
        today = Stocktaking(files, prepared.path("items.parquet"), kind.reads_vectors(config))
    stock = today and today.digest
    until = {"fitted_until": sources["split"].info["instants"]["end"]} if rolls else {}

    def build(draft: Draft) -> None:
        bundle = Bundle([entry.answer, *classes])
        replace(
            contents_of(kind, config, files, fit.path(file), length),
            model=bundle.name_of(kind),
            members=[bundle.name_of(member) for member in keys.members_of(kind)],
            rerank=rerank and rerank | {"name": bundle.name_of(classes[1])},
            stock=today.stock() if today and stock else None,
        ).write(draft.folder)
        bundle.write(draft.folder / _CODE)
        # Not seqbench itself: a tool that installs these would look it up in a public index.
        versions = keys.library_versions(sorted({"mlflow", *bundle.libraries}))
        draft.info = {
            "code": _CODE,
            "loader": f"{bundle.package}.{entry.__name__}",
            "requirements": [f"{library}=={version}" for library, version in versions.items()],
            "length": length,
            "reads_vectors": kind.reads_vectors(config),
        } | until

    recipe = until | {
        "split": split.digest,
        "trained": [trained.key, trained.digest],
        "reranker": rerank,
        "length": length,
    }
    if stock:
        # Not the prepared output's digest, which every later event changes.
        recipe["stock"] = stock
    return job.cached("pack", recipe, build, classes)


def _reranker(reranked: Output) -> dict[str, Any]:
    settings = reranked.recipe["reranker"] | {
        "relevance_weight": reranked.info["relevance_weight"],
        "max_recall_loss": None,
    }
    name = settings.pop("name")
    return {"name": name, "settings": settings, "calibration": reranked.info["calibration"]}


def answers(job: Job, package: Output, files: SplitFiles, queries: Queries, length: int) -> Ranking:
    """What a packed model, run with its own code, says to queries of any split."""
    from pipeline.recommender.packed import answers_of
    from pipeline.steps.fitting.costs import measured_device

    with job.store.scratch() as scratch, measured_device(job.settings, {}) as device:
        return answers_of(package, scratch, device.type, files, queries, length)
