"""Enters a run in the ledger: what it saw, what it made and what failed."""

from dataclasses import dataclass
from datetime import UTC, datetime

from pipeline.config import nanoseconds
from pipeline.data.candidates import marked_like
from pipeline.data.windows import WindowProtocol
from pipeline.definition.benchmark import Gate
from pipeline.definition.metric_loading import load_metric
from pipeline.definition.plan import Plan, Step
from pipeline.ledger.facts import Fact, Guard, Record, Round, Sighting, Tally, Window
from pipeline.metrics import metric_name
from pipeline.steps import snapshots
from pipeline.steps.endings import Ending, Walk
from pipeline.steps.job import Job
from pipeline.steps.other_data import why_other_data
from pipeline.store.names import slug
from pipeline.store.outputs import Draft, Output
from pipeline.store.result import FOR_LISTS, Result, grouped, rules_of


def record(job: Job, steps: Plan, done: Walk) -> Output:
    """Its `splits` hold each one's labels, models, records and audit."""
    run = _Run(job, steps, done, datetime.now(UTC))
    splits = [steps[split] for split in steps.ids("split")]
    rounds = list(map(run.round, splits))
    facts: list[Fact] = [*rounds]
    if job.as_of:
        own = [split for split in splits if snapshots.can_change(split.arguments["dataset"])]
        facts += [run.sighting(one, job.as_of) for one in grouped(own, lambda s: s.place[0])]
    job.ledger.append(facts)
    told = {"dataset", "protocol", "models", "records", "audit"}
    return job.note("record", splits=[one.model_dump(mode="json", include=told) for one in rounds])


def _tallies(job: Job, result: Result, metric: str) -> dict[str, Tally]:
    scored = result.sources["scored"]
    # As in the choice of the champion, the metric for lists is only for an entry without the other.
    wanted = metric if metric in result.metrics["test"] else marked_like(FOR_LISTS, metric)

    def build(draft: Draft) -> None:
        from pipeline.evaluation.tallies import tallies

        draft.info = tallies(scored.path("queries.parquet"), wanted)

    made = job.cached("tally", {"scored": scored.digest, "metric": wanted}, build)
    return {part: Tally(**one) for part, one in made.info.items()}


def _margins(job: Job, results: list[Result], metric: str) -> dict[str, float]:
    """For later dates' reports, which must not need these results to be kept."""
    by_model = {seeds[0].cell.model: seeds for seeds in grouped(results, lambda r: r.cell.model)}

    def build(draft: Draft) -> None:
        from pipeline.evaluation.measures import samples

        for model, seeds in by_model.items():
            if (sample := samples(seeds, [metric]).get(metric)) and sample.margin is not None:
                draft.info[model] = sample.margin

    scored = {m: [one.sources["scored"].digest for one in seeds] for m, seeds in by_model.items()}
    return job.cached("margins", {"scored": scored, "metric": metric}, build).info


@dataclass(frozen=True)
class _Run:
    job: Job
    steps: Plan
    done: Walk
    now: datetime

    def round(self, split: Step) -> Round:
        job, steps = self.job, self.steps
        before = steps.lineage(split.id)
        own = [step for step in steps.values() if step.inputs.get("split") == split.id]
        scores = [step for step in own if step.action == "score"]
        select_by = split.arguments["protocol"].load().select_by
        metric, gate = metric_name(select_by), job.benchmark.gate or Gate()
        results, records, failures, window = [], [], {}, self._window(split)
        for score in scores:
            if failure := self._failure(score.id):
                failures[score.arguments["label"]] = failure
            else:
                results.append(result := Result(self._output(score.id)))
                tallies = _tallies(job, result, metric) if window else None
                records.append(Record.of(result, metric, tallies))

        fault = self._failure(split.id)
        if not (fault or records) and all(failure.starved for failure in failures.values()):
            fault = next(iter(failures.values()))
        was_read, starved = split.needs[0] in self.done, bool(fault and fault.starved and job.as_of)
        one = Round(
            dataset=split.place[0],
            protocol=split.place[1],
            as_of=job.as_of,
            folder=str(job.benchmark.folder.resolve()),
            metric=metric,
            sign=1 if load_metric(select_by, job.benchmark.folder).higher_is_better else -1,
            window=window,
            at=self._read_at([*before, *(score.id for score in scores)]),
            recorded=self.now,
            whole=job.whole,
            places=[steps[other].place for other in steps.ids("split")],
            models=list(dict.fromkeys(score.arguments["label"] for score in scores)),
            records=records,
            margins=_margins(job, results, metric) if results and job.as_of else {},
            failures={} if fault else {model: why.reason for model, why in failures.items()},
            fault=fault.reason if fault else None,
            starved=starved,
            # Files that are all missing may only be out of reach.
            withdraws=starved and was_read and job.whole,
            guard=Guard(
                metric=self._reference(split, gate.metric) if gate.metric else select_by,
                margin=gate.margin,
                asked=bool(job.benchmark.gate or job.benchmark.schedule),
            ),
            audit=next(iter(self._refs([s.id for s in own if s.action == "audit"])), None),
            outputs=self._refs([split.id, *(step.id for step in own)]),
            data=self._refs(before[:-1]) if was_read else [],
        )
        prepared = self._output(split.needs[0]) if was_read else None
        if prepared and split.id in self.done:
            output = self._output(split.id)
            newest = snapshots.newest(job, prepared, job.as_of) if job.as_of else None
            found = {"fingerprint": output.digest, "rules": rules_of(output), "newest": newest}
            one = one.model_copy(update=found)
        if prepared and (why := why_other_data(job, one, prepared)):
            one = one.model_copy(update={"other_data": why, "withdraws": False})
        elif prepared and window and not one.is_at_a_desk:
            one = one.model_copy(update={"symptoms": snapshots.symptoms(job, prepared, window)})
        return one

    def _window(self, split: Step) -> Window | None:
        """A date has one even if it has too little data to be split."""
        rules = split.arguments["protocol"].load()
        if not isinstance(rules, WindowProtocol):
            return None
        if self.job.as_of:
            end = nanoseconds(self.job.as_of)
        elif split.id in self.done:
            end = self._output(split.id).info["instants"]["end"]
        else:
            return None
        return Window(begin=end - rules.window, end=end)

    def sighting(self, splits: list[Step], date: datetime) -> Sighting:
        prepare, aspects = splits[0].needs[0], ["content"]
        made = [self._output(split.id) for split in splits if split.id in self.done]
        if any(split.info["protocol"]["ties"] == "source" for split in made):
            aspects.append("order")
        return Sighting(
            at=self._read_at([one for split in splits for one in self.steps.lineage(split.id)]),
            as_of=date,
            dataset=slug(splits[0].place[0]),
            whole=self.job.whole,
            digests={
                aspect: snapshots.digest(self.job, self._output(prepare), date, aspect)
                for aspect in (aspects if prepare in self.done else [])
            },
        )

    def _failure(self, step_id: str) -> Ending | None:
        """The first, among the step and those that it needs."""
        fingerprint = None
        for source in self.steps.lineage(step_id):
            ending = self.done.endings.get(source)
            if ending and ending.reason is not None:
                if member := self.steps.member_behind(step_id, source):
                    reason = f"its member {member} failed: {ending.reason}"
                    return ending.model_copy(update={"reason": reason})
                return ending
            # An ending of other data is left from before an earlier task was cleared.
            if not (ending and ending.ref and fingerprint in (None, ending.fingerprint)):
                return Ending(read_at=self.now, reason=f"{self.steps[source].title} did not finish")
            fingerprint = ending.fingerprint
        return None

    def _reference(self, split: Step, metric: str) -> str:
        return self.job.benchmark.gate_metrics(split.arguments["protocol"])[metric]

    def _read_at(self, step_ids: list[str]) -> datetime:
        endings = filter(None, map(self.done.endings.get, step_ids))
        return min((ending.read_at for ending in endings), default=self.now)

    def _refs(self, step_ids: list[str]) -> list[str]:
        return [str(self.done.endings[one].ref) for one in step_ids if one in self.done]

    def _output(self, step_id: str) -> Output:
        return self.job.store.get(self._refs([step_id])[0])
