"""The last steps of a plan, which all of a run's results lead to."""

from typing import TYPE_CHECKING

from pipeline.definition.benchmark import Benchmark

if TYPE_CHECKING:
    from pipeline.definition.plan import Plan


def add_ending(steps: "Plan") -> None:
    """Adds the steps that enter the run in the ledger, and show what follows from it."""
    recorded = steps.add("record", results=steps.ids("score"), audits=steps.ids("audit"))
    judged = steps.add("judge", recorded=recorded)
    # Both go on after a failure: the report and MLflow must show that too.
    summary = steps.add("summarise", recorded=recorded, after=(judged,))
    steps.add("announce", recorded=recorded, after=(summary,))


def add_consequences(steps: "Plan", benchmark: Benchmark) -> None:
    """Adds what the file asks for once the verdict is out."""
    # No one watches a weekly job, so a fault must not end in a green run.
    rolls = any(protocol.load().rolls for _, protocol in benchmark.splits)
    if benchmark.gate or (benchmark.schedule and rolls):
        steps.add("gate", judged="judge", after=steps.ids("announce"))
    if benchmark.recommend:
        steps.add("recommend", after=steps.ids("announce") + steps.ids("gate"))
