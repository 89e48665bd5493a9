"""Who is best in each column of a paper's table, and by how much `ours` leads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from pipeline.data.candidates import marked
from pipeline.definition import plugins
from pipeline.definition.benchmark import Published
from pipeline.definition.entries import ModelEntry
from pipeline.evaluation.statistics import LEVEL
from pipeline.publishing.paper.findings import Findings, Mean
from pipeline.store.names import heading
from pipeline.store.result import COSTS

Role = Literal["other", "ours", "variant"]
DECIMALS = 4
# Each one's heading, decimals and sign. Fewer epochs are neither better nor worse.
_COSTS = {
    "train_seconds": ("Training (s)", 1, -1),
    "epochs": ("Epochs", 0, 0),
    "score_seconds": ("Scoring (s)", 2, -1),
    "peak_memory_mb": ("Memory (MB)", 0, -1),
}
_ACRONYMS = {"hr", "ild", "map", "mrr", "ndcg"}


@dataclass(frozen=True)
class Criterion:
    """A metric or a cost, as a paper prints it."""

    name: str
    title: str
    decimals: int
    sign: int  # 1 if higher is better, -1 if lower is, and 0 if neither.

    @classmethod
    def of_metric(cls, name: str, higher_is_better: bool) -> Criterion:
        """Its title leaves `sampled` to that of the dataset, which stands above it."""
        stem, at, cutoff = heading(marked(name, False)).partition("@")
        title = " ".join(word.upper() if word in _ACRONYMS else word for word in stem.split("_"))
        sign = 1 if higher_is_better else -1
        return cls(name, title[:1].upper() + title[1:] + at + cutoff, DECIMALS, sign)

    @classmethod
    def of_cost(cls, name: str) -> Criterion:
        return cls(name, *_COSTS[name])

    @property
    def is_cost(self) -> bool:
        return self.name in COSTS

    @property
    def heading(self) -> str:
        return self.title + " ↓" * (self.sign < 0)

    def printed(self, value: float) -> str:
        return f"{value:z,.{self.decimals}f}"


@dataclass(frozen=True)
class Gain:
    over: str  # The best other's label.
    share: float | None  # Positive if ours is better. None if the other's figure is 0.
    p_value: float | None  # None if the metric has no value for each query.
    is_significant: bool


@dataclass(frozen=True)
class Contest:
    """One criterion on one split."""

    findings: Findings
    criterion: Criterion
    means: dict[str, Mean]
    places: dict[str, int]  # 1 or 2, for the labels that have one of those.
    gain: Gain | None
    published: dict[str, float]


@dataclass(frozen=True)
class PaperTable:
    """Of one protocol, as figures under different rules are never ranked together."""

    protocol: str
    date: str | None
    roles: dict[str, Role]  # By label, in the order of the rows.
    contests: list[Contest]
    sources: list[str]  # Of the published figures.

    def labels(self, *roles: Role) -> list[str]:
        return [label for label, role in self.roles.items() if role in roles]

    @property
    def splits(self) -> list[Findings]:
        return list({one.findings.place: one.findings for one in self.contests}.values())


def paper_table(
    splits: Sequence[Findings],
    criteria: Sequence[Criterion],
    ours: str | None,
    papers: Sequence[Published],
    date: str | None,
) -> PaperTable:
    roles, contests, sources = _roles(splits, ours), [], []
    for findings in splits:
        for criterion in criteria:
            printed = [
                (paper.source, label, figures[criterion.name])
                for paper in papers
                if (paper.dataset, paper.protocol) == findings.place
                for label, figures in paper.figures.items()
                if label in roles and criterion.name in figures
            ]
            sources += [source for source, _, _ in printed]
            published = {label: value for _, label, value in printed}
            contests.append(_contest(findings, criterion, roles, published))
    return PaperTable(splits[0].protocol.label, date, roles, contests, [*dict.fromkeys(sources)])


def _roles(splits: Sequence[Findings], ours: str | None) -> dict[str, Role]:
    entries = [entry for findings in splits for entry in findings.entries]
    labels = [entry.label for entry in entries]
    labels += [label for findings in splits for label in (*findings.results, *findings.gaps)]
    if ours is None or ours not in labels:
        return dict.fromkeys(labels, "other")
    own = [entry for entry in entries if entry.label == ours]
    variants = [one.label for one in entries if any(_is_variant(one, base) for base in own)]
    variants = [label for label in variants if label != ours]
    others = [label for label in labels if label not in (ours, *variants)]
    if not others:  # The file is an ablation, so its entries are there to be compared.
        others, variants = variants, []
    roles: dict[str, Role] = dict.fromkeys(others, "other")
    roles[ours] = "ours"
    for label in variants:
        roles[label] = "variant"
    return roles


def _is_variant(entry: ModelEntry, ours: ModelEntry) -> bool:
    """A built-in model stays a baseline if `ours` is that model with other settings."""
    return ours.label == entry.tuned_from or (
        entry.name == ours.name and (plugins.is_own(ours.name) or entry.group == ours.group)
    )


def _contest(
    findings: Findings,
    criterion: Criterion,
    roles: Mapping[str, Role],
    published: dict[str, float],
) -> Contest:
    means = {label: mean for label in roles if (mean := findings.mean(label, criterion.name))}
    ranked = {label: mean.value for label, mean in means.items() if roles[label] != "variant"}
    ours = next((label for label in ranked if roles[label] == "ours"), None)
    has_gain = len(ranked) > 1 and not criterion.is_cost
    gain = _gain(findings, criterion, ranked, ours) if ours and has_gain else None
    return Contest(findings, criterion, means, places(ranked, criterion), gain, published)


def places(values: Mapping[str, float], criterion: Criterion) -> dict[str, int]:
    """Figures that are printed alike share a place. None is best if all are alike."""
    printed = {label: criterion.sign * round(v, criterion.decimals) for label, v in values.items()}
    order = sorted(set(printed.values()), reverse=True)
    top = {value: place for place, value in enumerate(order[:2], 1)} if len(order) > 1 else {}
    return {label: top[value] for label, value in printed.items() if value in top}


def _gain(findings: Findings, criterion: Criterion, values: dict[str, float], ours: str) -> Gain:
    """One test, with no correction: unlike a leaderboard's winner, `ours` is named beforehand."""
    others = [label for label in values if label != ours]
    best = max(others, key=lambda label: criterion.sign * values[label])
    lead = criterion.sign * (values[ours] - values[best])
    one, other = (findings.samples_of(label).get(criterion.name) for label in (ours, best))
    p_value = one.minus(other).p_value if one and other else None
    is_significant = lead > 0 and p_value is not None and p_value < LEVEL
    return Gain(best, lead / abs(values[best]) if values[best] else None, p_value, is_significant)
