"""The figures of one of the gate's comparisons."""

from dataclasses import dataclass, replace

import polars as pl
import torch

from pipeline.data.candidates import marked_like
from pipeline.data.ranking import Ranking
from pipeline.data.split import PARTS, Array, Part
from pipeline.data.split_files import SplitFiles
from pipeline.definition.metric_loading import load_metric
from pipeline.evaluation.gaps import Exam
from pipeline.evaluation.ranking_files import read_ranking
from pipeline.ledger.facts import Gap
from pipeline.ledger.judgement import Question
from pipeline.metrics import metric_name
from pipeline.models.pop import Pop
from pipeline.steps.fitting.costs import measured_device
from pipeline.steps.job import Job
from pipeline.steps.pack import answers
from pipeline.steps.period import fit_of, period_of
from pipeline.steps.stored import package_of
from pipeline.store.result import FOR_LISTS, Result
from pipeline.training import loop, ranker
from pipeline.training.events import Events

_Figures = dict[str, float] | None


def compare(
    job: Job, question: Question, today: list[Result], accepted: list[Result]
) -> dict[str, object]:
    """The fields of a `Comparison`."""
    wanted = metric_name(question.metric)
    is_shared = all(wanted in result.metrics["test"] for result in (*today, *accepted))
    metric = load_metric(question.metric, job.benchmark.folder)
    # Having seen the targets must not cost accuracy, whereas it may well cost novelty.
    if question.is_of_served_fit or not (is_shared or metric.has_cutoff):
        wanted, metric = marked_like(FOR_LISTS, wanted), load_metric(FOR_LISTS)
    ours, theirs = (
        _Side(job, side, Exam(SplitFiles(side[0].sources["split"]), metric))
        for side in (today, accepted)
    )
    collapse = None
    if question.is_of_served_fit:
        weights = ours.exam.gap(ours.served(ours), ours.tested())
    else:
        weights = _against_weights(question, ours, theirs)
        if lead := theirs.lead():
            collapse = ours.exam.gap(ours.tested(), [ours.pop("test")], keeping=1 - lead / 2)
    return {
        "metric": wanted,
        "weights": weights and Gap.model_validate(weights),
        "pop": collapse and Gap.model_validate(collapse),
    }


def _against_weights(question: Question, ours: _Side, theirs: _Side) -> _Figures:
    now, then, earlier = question.subject.window, question.accepted.window, theirs.exam.files
    if not (now and then):
        return ours.exam.without_targets_of(earlier).gap(ours.tested(), theirs.served(ours))
    if question.subject.fingerprint == question.accepted.fingerprint:
        return ours.exam.gap(ours.tested(), theirs.tested())
    if then.end <= now.begin:
        is_same = question.is_unchanged and theirs.packages_hold(ours)
        return ours.exam.gap(ours.tested(), ours.tested() if is_same else theirs.served(ours))
    # Having seen part of the window is an edge even on other users, so ours has seen it too.
    exam = ours.exam.without_targets_of(earlier, until=then.end)
    return exam.gap(ours.served(ours), theirs.served(ours))


@dataclass(frozen=True)
class _Side:
    """One model's seeds on one split."""

    job: Job
    results: list[Result]
    exam: Exam

    def tested(self, part: Part = "test") -> list[Ranking]:
        return [ranking for one in self.results if (ranking := read_ranking(one.answers, part))]

    def served(self, asker: _Side) -> list[Ranking]:
        """What the packed models say to the other's test queries."""
        job, files = self.job, asker.exam.files
        queries = files.split.queries["test"]
        return [answers(job, package_of(job, r), files, queries, self._depth) for r in self.results]

    def packages_hold(self, later: _Side) -> bool:
        """Whether these are served with the very fits that the other tested: the usual week."""
        served = [fit_of(one.sources["trained"], "served").ref for one in self.results]
        tested = [fit_of(one.sources["trained"], "test").ref for one in later.results]
        is_plain = not any("reranked" in one.sources for one in (*self.results, *later.results))
        return served == tested and is_plain

    def lead(self) -> float | None:
        """Over `pop`. Windows differ by more than noise, so it is the least that both show."""
        if not self._rolls:
            return self.exam.lead(self.tested(), self.pop("test"))
        exams = (replace(self.exam, part=part) for part in PARTS)
        return min(one.sure_lead(self.tested(one.part), self.pop(one.part)) or 0 for one in exams)

    def pop(self, part: Part) -> Ranking:
        split = self.exam.files.split
        counts = {
            "counts": torch.tensor(self._counts(part)[: split.task.items - split.task.new_items])
        }
        with measured_device(self.job.settings, {}) as device:
            model = loop.build(Pop, Pop.Settings(), split.task, counts, device)
            events = Events.given_to(split.queries[part], split.log, split.task, device)
            return ranker.rank(model, events, split.queries[part], self._depth)

    def _counts(self, part: Part) -> Array:
        """In the events that the model which answered the part was fitted on."""
        files = self.exam.files
        if not self._rolls:
            return files.split.item_counts(part)
        period = SplitFiles(period_of(self.results[0].sources["trained"], part))
        counts = period.split.item_counts("test")
        ids = period.items["id"].head(len(counts))
        return files.items["id"].replace_strict(ids, pl.Series(counts), default=0).to_numpy()

    @property
    def _rolls(self) -> bool:
        return "fits" in self.results[0].sources["trained"].info

    @property
    def _depth(self) -> int:
        return max(self.exam.metric.cutoff, 1)
