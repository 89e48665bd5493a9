"""A benchmark's steps and their edges. Pure: the CLI walks it, and the DAG makes tasks of it."""

import itertools
from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from typing import Any

from pipeline.definition.benchmark import Benchmark
from pipeline.definition.ending import add_consequences, add_ending
from pipeline.definition.entries import DatasetEntry, ModelEntry, ProtocolEntry
from pipeline.errors import SeqbenchError
from pipeline.store.names import slug

MAX_STEPS = 5000
TRIALS_A_BATCH = 4
GPU_ACTIONS = {"tune", "train", "fit", "blend", "rank", "answer", "judge"}


@dataclass(frozen=True)
class Step:
    """Calls `pipeline.steps.<action>.<action>(job, **arguments, **inputs)`.

    An input that is one step's id is needed. One that is a tuple of ids gathers those that
    succeeded, so such a step also runs after a failure.
    """

    action: str
    place: tuple[str, ...]  # As far as it applies: dataset, protocol, model, seed.
    arguments: Mapping[str, Any] = field(default_factory=dict)
    inputs: Mapping[str, str | tuple[str, ...]] = field(default_factory=dict)

    @property
    def id(self) -> str:
        return "__".join([self.action, *map(slug, self.place)])

    @property
    def title(self) -> str:
        return f"{self.action} {' / '.join(self.place)}".strip()

    @property
    def needs(self) -> list[str]:
        return [source for source in self.inputs.values() if isinstance(source, str)]

    @property
    def gathers(self) -> list[str]:
        return [one for many in self.inputs.values() if isinstance(many, tuple) for one in many]

    def can_run(self, done: Container[str]) -> bool:
        return all(source in done for source in self.needs)

    @property
    def wants_gpu(self) -> bool:
        return self.action in GPU_ACTIONS


class Plan(dict[str, Step]):
    """Steps by id, each after its inputs."""

    def __init__(self) -> None:
        super().__init__()
        self._by_work: dict[str, str] = {}
        self._order: dict[str, int] = {}

    def add(
        self,
        action: str,
        place: tuple[str, ...] = (),
        arguments: Mapping[str, Any] | None = None,
        labels: Mapping[str, str] | None = None,
        /,
        **inputs: str | tuple[str, ...],
    ) -> str:
        """Returns the step's id. Entries that ask for the same work share one step.

        `labels` become the argument of that name. They only name the work, so the first stand.
        """
        work = repr((action, arguments, inputs))
        named = {"labels": labels} if labels else {}
        step = Step(action, place, {**(arguments or {}), **named}, inputs)
        if work not in self._by_work:
            if len(self) >= MAX_STEPS:
                raise SeqbenchError(
                    f"the benchmark has more than {MAX_STEPS:,} steps; split it into several files"
                )
            assert step.id not in self
            self[step.id], self._by_work[work] = step, step.id
            self._order[step.id] = len(self._order)
        return self._by_work[work]

    def add_dataset(self, dataset: DatasetEntry) -> str:
        raw = self.add("fetch", (dataset.label,), {"dataset": dataset})
        return self.add("prepare", (dataset.label,), {"dataset": dataset}, raw=raw)

    def add_split(self, dataset: DatasetEntry, protocol: ProtocolEntry) -> str:
        prepared = self.add_dataset(dataset)
        arguments = {"dataset": dataset, "protocol": protocol}
        return self.add("split", (dataset.label, protocol.label), arguments, prepared=prepared)

    def add_audit(self, split: str) -> str:
        return self.add("audit", self[split].place, split=split)

    def add_result(
        self, dataset: DatasetEntry, protocol: ProtocolEntry, label: str, seed: int, **sources: str
    ) -> None:
        place = place_of(dataset, protocol, label, seed)
        arguments = {"dataset": dataset, "protocol": protocol, "label": label, "seed": seed}
        self.add("score", place, arguments, **sources)

    def lineage(self, step_id: str) -> list[str]:
        """The step and all that it needs, each after its own needs."""
        found, pending = set(), [step_id]
        while pending:
            if (one := pending.pop()) not in found:
                found.add(one)
                pending += self[one].needs
        return sorted(found, key=self._order.__getitem__)

    def member_behind(self, score: str, step_id: str) -> str | None:
        """The member's label, if a blend's result needs the step only for one of its members."""
        made = self.get(str(self[score].inputs.get("trained")))
        if not made or made.action != "blend" or step_id in self.lineage(str(made.inputs["split"])):
            return None
        for number, label in enumerate(made.arguments["names"]):
            if step_id in self.lineage(str(made.inputs[f"member_{number}"])):
                return label
        return None

    def shares_work_with_other_dates(self, step: Step) -> bool:
        """Side by side, a backfill's dates would each compute what none has stored yet."""
        source = step.inputs.get("split")
        is_of_period = isinstance(source, str) and self[source].action == "period"
        return step.action == "fit" or (is_of_period and step.wants_gpu)

    def ids(self, action: str) -> tuple[str, ...]:
        return tuple(step.id for step in self.values() if step.action == action)


def place_of(
    dataset: DatasetEntry, protocol: ProtocolEntry, label: str, seed: int
) -> tuple[str, ...]:
    return dataset.label, protocol.label, label, f"seed-{seed}"


def plan_splits(benchmark: Benchmark) -> Plan:
    steps = Plan()
    for dataset, protocol in benchmark.splits:
        steps.add_split(dataset, protocol)
    return steps


def plan(benchmark: Benchmark) -> Plan:
    steps = Plan()
    for dataset, protocol in benchmark.splits:
        for seed, model in itertools.product(
            benchmark.seeds, benchmark.models_for(dataset, protocol)
        ):
            _add_model(steps, benchmark, dataset, protocol, model, seed)
    if not steps:
        raise SeqbenchError(f"{benchmark.name} has no [[models]] for these datasets and protocols")
    add_ending(steps)
    add_consequences(steps, benchmark)
    return steps


def _network(model: ModelEntry) -> dict[str, Any]:
    return {"name": model.name, "settings": dict(sorted(model.settings.items()))}


def _add_model(
    steps: Plan,
    benchmark: Benchmark,
    dataset: DatasetEntry,
    protocol: ProtocolEntry,
    model: ModelEntry,
    seed: int,
) -> None:
    inputs, prepared = _add_data(steps, dataset, protocol), steps.add_dataset(dataset)
    split, place = inputs["split"], place_of(dataset, protocol, model.label, seed)
    steps.add_audit(split)

    arguments: dict[str, Any]
    if members := benchmark.members(dataset, protocol, model):
        own = (_add_training(steps, benchmark, dataset, protocol, one, seed) for one in members)
        trained = {f"member_{number}": one["trained"] for number, one in enumerate(own)}
        arguments = {"names": {one.label: one.name for one in members}, "seed": seed}
        made = {"trained": steps.add("blend", place, arguments, **inputs, **trained)}
    else:
        made = _add_training(steps, benchmark, dataset, protocol, model, seed)

    rank = "answer" if protocol.load().rolls else "rank"
    depth = model.rerank.load().candidates if model.rerank else None
    arguments = {"name": model.name, "protocol": protocol, "depth": depth}
    answers = {"ranked": steps.add(rank, place, arguments, **inputs, trained=made["trained"])}
    if model.rerank:
        arguments = {"protocol": protocol, "entry": model.rerank}
        answers["reranked"] = steps.add("rerank", place, arguments, split=split, **answers)
    sources = {"split": split, "trained": made["trained"]} | answers | made
    steps.add_result(dataset, protocol, model.label, seed, prepared=prepared, **sources)


def _add_data(steps: Plan, dataset: DatasetEntry, protocol: ProtocolEntry) -> dict[str, str]:
    """The inputs of a step that fits or ranks."""
    split = {"split": steps.add_split(dataset, protocol)}
    return split | ({"prepared": steps.add_dataset(dataset)} if protocol.load().rolls else {})


def _add_training(
    steps: Plan,
    benchmark: Benchmark,
    dataset: DatasetEntry,
    protocol: ProtocolEntry,
    model: ModelEntry,
    seed: int,
) -> dict[str, str]:
    """Returns the step that is `trained`, and any that is `tuned`."""
    inputs, rolls = _add_data(steps, dataset, protocol), protocol.load().rolls
    split, place = inputs["split"], place_of(dataset, protocol, model.label, seed)
    # Under a rolling protocol, dates share their fits, and with them a search.
    data: dict[str, Any] = {"dataset": dataset, "protocol": protocol} if rolls else {}

    arguments: dict[str, Any]
    tuned: dict[str, Any] = {}
    inherited = benchmark.inheritance(dataset, protocol, model)
    searcher = inherited.searcher
    if benchmark.tuning and searcher.tune:
        searched = steps.add("period", place[:2], data, **inputs) if rolls else split
        tuned = _add_search(steps, searcher, benchmark.tuning.trials, searched)
    if searcher is not model:
        arguments = {"name": model.name, "searcher": searcher.label, "settings": inherited.settings}
        tuned = {"tuned": steps.add("inherit", place[:3], arguments, split=split, **tuned)}
    labels = {"dataset": dataset.label, "protocol": protocol.label, "model": model.label}
    action, arguments = "fit" if rolls else "train", _network(model) | data | {"seed": seed}
    return {"trained": steps.add(action, place, arguments, labels, **inputs, **tuned)} | tuned


def _add_search(steps: Plan, model: ModelEntry, trials: int, split: str) -> dict[str, str]:
    """Each trial learns from the batches before its own, however many run side by side."""
    place, tuned = (*steps[split].place, model.label), dict[str, str]()
    searched = _network(model) | {"search_space": model.search_space}
    for batch in itertools.batched(range(trials), TRIALS_A_BATCH):
        ends = {
            f"trial_{one}": steps.add(
                "tune", (*place, f"trial-{one}"), searched | {"trial": one}, split=split, **tuned
            )
            for one in batch
        }
        where = (*place, f"trials-{batch[0]}-{batch[-1]}")
        tuned = {"tuned": steps.add("collect", where, split=split, **ends)}
    return tuned
