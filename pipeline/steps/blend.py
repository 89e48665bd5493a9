"""Joins trained models into one, which the later steps take as they take any other."""

import time
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file, save_file

from pipeline import progress
from pipeline.data.split import Part
from pipeline.data.split_files import SplitFiles
from pipeline.data.windows import FitRole
from pipeline.definition import plugins
from pipeline.definition.components import load_trained
from pipeline.definition.metric_loading import load_metric
from pipeline.evaluation.blending import Asked, chosen_weights
from pipeline.models.blend import Blend, BlendSettings
from pipeline.steps.answer import ServedPart
from pipeline.steps.fitting.costs import measured_device
from pipeline.steps.job import Job
from pipeline.steps.period import WEIGHTS, period_of, weights_of
from pipeline.store import keys
from pipeline.store.outputs import Draft, Output
from pipeline.store.result import refit_seconds
from pipeline.training import loop
from pipeline.training.calibration import cross_fitted
from pipeline.training.events import Events
from pipeline.training.tensors import Tensors
from pipeline.training.trainer import Trainer

Weights = list[list[float]]  # A row for each fold of the users, or one for all.


def blend(
    job: Job,
    names: dict[str, str],
    seed: int,
    split: Output,
    prepared: Output | None = None,
    **trained: Output,
) -> Output:
    """`names` are the members' models by label, and `trained` their outputs in that order.

    Only a rolling protocol gives `prepared`. The output is like `train`'s, or then like `fit`'s.
    """
    members = _Members(job, names, list(trained.values()), split, prepared)
    choices = [members.choice("validation")]
    tested, *by_fold = choices[0].info["weights"]
    weights: dict[FitRole, Weights] = {"validation": by_fold, "test": [tested]}
    info = members.costs(choices[0]) | {"model": plugins.BLEND, "curve": []}
    shown = {"weights": members.worded(tested)}
    if prepared:
        # As the next date will choose them, whose validation window this one is.
        choices.append(members.choice("test"))
        weights["served"] = choices[1].info["weights"]
        shown["served_weights"] = members.worded(weights["served"][0])
        info["fits"] = {role: members.fit(role, some).ref for role, some in weights.items()}
        info["periods"] = members.trained[0].info["periods"]

    def build(draft: Draft) -> None:
        progress.say(f"  weights: {shown['weights']}")
        draft.info = info | {"chosen": shown, "choices": [one.ref for one in choices]}
        if prepared:
            draft.digest = keys.digest(info["fits"])
            return
        for part, some in weights.items():
            save_file(members.state(part, some), draft.folder / f"{part}.safetensors")

    recipe = members.design | {
        "members": [{"label": label, "name": name} for label, name in names.items()],
        "variants": [keys.digest(one.recipe | {"seed": None}) for one in members.trained],
        "features": members.trained[0].recipe.get("features"),
        "seed": seed,
        "of_seed": [
            [one.key for one in choices],
            {role: members.checksums(role) for role in weights},
            weights,
        ],
    }
    return job.cached("blend", recipe, build, [members.kind], unused=[Trainer])


@dataclass(frozen=True)
class _Members:
    job: Job
    names: dict[str, str]
    trained: list[Output]
    split: Output
    prepared: Output | None

    @cached_property
    def kind(self) -> type[Blend]:
        pairs = zip(self.names.values(), self.trained, strict=True)
        return Blend.of(load_trained(*pair, self.job.benchmark.folder)[0] for pair in pairs)

    @cached_property
    def config(self) -> BlendSettings:
        return BlendSettings(members=tuple(one.recipe["settings"] for one in self.trained))

    @cached_property
    def design(self) -> dict[str, Any]:
        settings = self.config.model_dump(mode="json")
        return {"settings": settings, "code": keys.source_digest([self.kind])}

    def choice(self, part: Part) -> Output:
        """The weights that do best on a part's queries, with the fits that have not seen them."""
        files = SplitFiles(self.split)
        metric = load_metric(files.protocol["select_by"], self.job.benchmark.folder)
        window = self.prepared and ServedPart.of(
            self.job, self.kind, self.config, part, self.split, self.prepared, self.trained[0]
        )

        def build(draft: Draft) -> None:
            started = time.perf_counter()
            with measured_device(self.job.settings, draft.info) as device:
                state = self.state(part, [[1.0] * len(self.trained)])
                if window:
                    asked = self._served(window, files, state, device)
                else:
                    data = files.split
                    model = loop.build(self.kind, self.config, data.task, state, device)
                    cross_fitted(model)
                    events = Events.given_to(data.queries[part], data.log, data.task, device)
                    asked = Asked(model, events, data.queries[part], data.item_counts(part))
                draft.info["weights"] = chosen_weights(asked, metric, part == "validation")
            draft.info["seconds"] = time.perf_counter() - started

        recipe = self.design | {
            "split": self.split.digest,
            "part": part,
            "members": self.checksums(part),
            "window": window and [period_of(self.trained[0], part).digest, window.launched_digest],
        }
        code = [self.kind, type(metric)]
        return self.job.cached("choice", recipe, build, code, ["torch", "numpy"], [Trainer])

    def _served(
        self, window: ServedPart, files: SplitFiles, state: Tensors, device: torch.device
    ) -> Asked:
        with self.job.store.scratch() as scratch:
            save_file(state, scratch / WEIGHTS)
            model = window.recommender(scratch / WEIGHTS, 1, device)
        events, queries = model.translated(*window.request(files, model))
        # The others get the popular items, whatever the weights.
        known = queries.take(np.flatnonzero(queries.lengths > 0))
        return Asked(model.model, events, known, model.counts)

    def fit(self, role: FitRole, weights: Weights) -> Output:
        """Keyed by what it holds, so that one date's served fit is the next one's tested fit."""

        def build(draft: Draft) -> None:
            save_file(self.state(role, weights), draft.folder / WEIGHTS)

        recipe = self.design | {"members": self.checksums(role), "weights": weights}
        return self.job.cached("blend", recipe, build, [self.kind], unused=[Trainer])

    def state(self, role: FitRole, weights: Weights) -> Tensors:
        saved = [load_file(output.path(name)) for output, name in self._files(role)]
        return Blend.state_of(saved, weights)

    def checksums(self, role: FitRole) -> list[str]:
        return [output.files[name] for output, name in self._files(role)]

    def _files(self, role: FitRole) -> list[tuple[Output, str]]:
        return [weights_of(one, role) for one in self.trained]

    def costs(self, choice: Output) -> dict[str, Any]:
        """Those of all its members, and of the choice."""
        parts = [one.info for one in self.trained]
        return {
            "seconds": sum(one["seconds"] for one in (*parts, choice.info)),
            "refit_seconds": sum(map(refit_seconds, parts)),
            "epochs": sum(one["epochs"] for one in parts),
            "peak_memory_mb": max(one["peak_memory_mb"] for one in (*parts, choice.info)),
            "hardware": choice.info["hardware"],
        }

    def worded(self, weights: list[float]) -> str:
        return ", ".join(f"{label} {one:g}" for label, one in zip(self.names, weights, strict=True))
