"""A date's three fits under a rolling protocol. Other dates may have made some of them."""

from collections.abc import Callable
from typing import Any

from pipeline.config import moment_of
from pipeline.data.split_files import SplitFiles
from pipeline.data.windows import FitRole
from pipeline.definition.components import load_model
from pipeline.definition.entries import DatasetEntry, ProtocolEntry
from pipeline.metrics import metric_name
from pipeline.publishing.tracking.live import Curve, live_curve
from pipeline.steps.fitting.bars import epoch_bar
from pipeline.steps.fitting.chain import Chain
from pipeline.steps.fitting.recipes import seed_of
from pipeline.steps.fitting.room import checked_for_room
from pipeline.steps.job import Job
from pipeline.steps.period import Periods
from pipeline.steps.train import best_trial, epoch_note
from pipeline.store import keys
from pipeline.store.outputs import Draft, Output
from pipeline.training.loop import Progress
from pipeline.training.model import TrainedModel


def fit(
    job: Job,
    name: str,
    settings: dict[str, Any],
    dataset: DatasetEntry,
    protocol: ProtocolEntry,
    seed: int,
    labels: dict[str, str],
    split: Output,
    prepared: Output,
    tuned: Output | None = None,
) -> Output:
    """Its info names the `fits`. Its curve and costs are the tested one's, from its fresh start."""
    chosen = best_trial(name, tuned) if tuned else {}
    kind, config = load_model(name, chosen | settings, job.benchmark.folder)
    chain = Chain(job, kind, config, seed_of(name, kind, seed))
    source = Periods(job, dataset, protocol, prepared)
    periods = {
        role: source.leading_up_to(end) if issubclass(kind, TrainedModel) else [source.ending(end)]
        for role, end in source.rules.fit_ends(split.info["instants"]["end"]).items()
    }
    metric = metric_name(source.rules.select_by)

    def fitted(role: FitRole, track: Callable[[Curve], None] = lambda _: None) -> Output:
        with epoch_bar() as show:

            def on_epoch(period: Output, so_far: Progress, epochs: int) -> None:
                track(so_far.model_dump()["curve"])
                last, until = so_far.curve[-1], moment_of(period.recipe["end"])
                show(f"until {until:%Y-%m-%d}, {epoch_note(last, metric)}")

            return chain.fit(periods[role], on_epoch)

    def build(draft: Draft) -> None:
        SplitFiles(split).require_queries()
        with live_curve(
            job.origin, job.cell(seed=seed, **labels), split.digest, draft.ref
        ) as track:
            tested = fitted("test", track)
        fits = {role: fitted(role).ref for role in periods}
        lasts = {role: some[-1].ref for role, some in periods.items()}
        draft.info = tested.info | {"model": name, "fits": fits, "periods": lasts}
        draft.digest = keys.digest(fits)

    recipe = {
        "settings": config.model_dump(mode="json"),
        "seed": chain.seed,
        "periods": {role: chain.recipe(some) for role, some in periods.items()},
        "features": {role: some[-1].digest for role, some in periods.items()},
        "class": kind.__name__,
        "code": keys.source_digest([kind]),
    }
    with checked_for_room(job, kind, config, periods["served"][-1]):
        output = job.cached("train", recipe, build, [kind], ["torch", "numpy"])
    for role in periods:  # Makes a damaged one again.
        fitted(role)
    return output
