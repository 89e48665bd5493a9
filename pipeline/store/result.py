"""One model's result on one split with one seed: a label on a set of outputs in the store."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from pipeline.store import keys
from pipeline.store.outputs import Output

COSTS = ("train_seconds", "epochs", "score_seconds", "peak_memory_mb")

# Every protocol reports it, and a list is enough to compute it.
FOR_LISTS = "ndcg_at_10"


class Cell(BaseModel, frozen=True):
    benchmark: str
    dataset: str
    protocol: str
    model: str
    seed: int
    as_of: str | None

    @property
    def entrant(self) -> tuple[str, str, str]:
        """What stays the same over seeds and dates."""
        return self.dataset, self.protocol, self.model


@dataclass(frozen=True)
class Result:
    output: Output

    @cached_property
    def cell(self) -> Cell:
        return Cell(**self.output.recipe["cell"])

    @cached_property
    def sources(self) -> dict[str, Output]:
        """By role: split, ranked, scored, and any of trained, packed, tuned and reranked."""
        return {role: self.output.source(ref) for role, ref in self.output.recipe["refs"].items()}

    @property
    def fingerprint(self) -> str:
        return self.sources["split"].digest

    @cached_property
    def identity(self) -> str:
        """Unlike the output's key, it stays the same when only events after the date change."""
        refs = self.output.recipe["refs"] | {"split": self.fingerprint}
        return keys.digest([self.cell.model_dump(), refs])

    @property
    def variant(self) -> str:
        """Equal for the seeds of one model with the same code and settings on the same split."""
        trained, reranked = self.sources.get("trained"), self.sources.get("reranked")
        origin: dict[str, Any] | None
        if trained:
            origin = trained.recipe | {"seed": None}
            origin.pop("of_seed", None)  # All else in a blend's recipe that follows from the seed.
        else:
            # Another tool's seeds may come in several files. A file without seeds stands alone.
            lists = self.sources["ranked"].recipe["lists"]
            origin = None if "seed" in lists else lists
        return keys.digest([self.fingerprint, origin, reranked and reranked.recipe["reranker"]])

    @property
    def design(self) -> str | None:
        """Equal for one model with the same code and settings, whatever the data and the seed."""
        if not (trained := self.sources.get("trained")):
            return None
        reranker = (
            self.sources["reranked"].recipe["reranker"] if "reranked" in self.sources else None
        )
        return keys.digest([trained.recipe["code"], trained.recipe["settings"], reranker])

    @property
    def answers(self) -> Output:
        return self.sources.get("reranked", self.sources["ranked"])

    def path(self, role: str, name: str) -> Path:
        return self.sources[role].path(name)

    @cached_property
    def metrics(self) -> dict[str, dict[str, float]]:
        """By part, then by name; the costs are among them."""
        figures = self.sources["scored"].info["metrics"]
        return {part: values | self._costs(part) for part, values in figures.items()}

    def _costs(self, part: str) -> dict[str, float]:
        if "trained" not in self.sources:
            return {}
        trained, ranked = self.sources["trained"].info, self.sources["ranked"].info
        rankers = [
            self.sources[role].info for role in ("ranked", "reranked") if role in self.sources
        ]
        return {
            "train_seconds": trained["seconds"] - refit_seconds(trained) * (part == "validation"),
            "epochs": trained["epochs"],
            "score_seconds": sum(info["seconds"][part] for info in rankers),
            "peak_memory_mb": max(trained["peak_memory_mb"], ranked["peak_memory_mb"]),
        }

    @property
    def notes(self) -> list[str]:
        """Sentences that qualify the figures, such as how many queries had no list."""
        return self.sources["ranked"].info.get("notes", [])

    @property
    def settings(self) -> dict[str, Any]:
        """Every setting that shaped the result, with defaults filled in, by dotted name."""
        sources, groups = self.sources, _split_settings(self.sources["split"])
        if trained := sources.get("trained"):
            name = trained.info.get("model") or trained.recipe["model"]
            own = trained.info.get("chosen", trained.recipe["settings"])  # A blend's weights.
            groups["model"] = {"name": name} | own | trained.info.get("from_data", {})
        if reranked := sources.get("reranked"):
            weight = {"relevance_weight": reranked.info["relevance_weight"]}
            groups["rerank"] = reranked.recipe["reranker"] | weight
        return _dotted(groups)


def refit_seconds(trained: dict[str, Any]) -> float:
    """From a training's info. A blend has no curve, and tells its members' sum."""
    own = sum(epoch["seconds"] for epoch in trained["curve"] if epoch["phase"] == "refit")
    return trained.get("refit_seconds", own)


def rules_of(split: Output) -> dict[str, Any]:
    """What must be equal for figures of two dates to mean the same."""
    return {
        key: value for key, value in _dotted(_split_settings(split)).items() if value is not None
    }


def _split_settings(split: Output) -> dict[str, dict[str, Any]]:
    return {
        "dataset": split.recipe["filter"],
        "protocol": split.recipe["protocol"] | split.info["protocol"],
    }


def _dotted(groups: dict[str, dict[str, Any]]) -> dict[str, Any]:
    return {
        f"{group}.{key}": one for group, values in groups.items() for key, one in values.items()
    }


def grouped[Member](
    members: Iterable[Member], key: Callable[[Member], Hashable]
) -> list[list[Member]]:
    """The members with equal keys together, in order of first appearance."""
    groups: dict[Hashable, list[Member]] = {}
    for member in members:
        groups.setdefault(key(member), []).append(member)
    return list(groups.values())
