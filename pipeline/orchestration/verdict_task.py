"""The last task of a benchmark's DAG, which tells how the run ended.

A DAG's failure callback would not do: it knows no cause, and is never tried again.
"""

from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from airflow.sdk import BaseOperator, TriggerRule

from pipeline import progress
from pipeline.definition.benchmark import Benchmark
from pipeline.definition.plan import Plan
from pipeline.errors import SeqbenchError, UnavailableError
from pipeline.orchestration import assets, note_plugin, wording
from pipeline.orchestration.operators import endings, job_of, tell
from pipeline.publishing.alerts.receivers import check_receivers, without_secrets_of
from pipeline.publishing.bulletin import Bulletin
from pipeline.steps.alerts import recorded_splits
from pipeline.steps.endings import Ending, Walk
from pipeline.steps.job import Job
from pipeline.steps.runner import RECORD

_KILLED = "its task was killed, crashed, or was marked as failed"
_SHOWING = ("summarise", "announce")
_MOST_FAILURES = 20  # Each is a call to Airflow, and a message has room for a few.


class TellVerdict(BaseOperator):
    """Emits the verdict's asset, words the run's note and sends the message.

    It succeeds, whatever else has failed.
    """

    def __init__(self, benchmark: Benchmark, steps: Plan, **options: Any) -> None:
        outlets = [assets.verdict_asset(benchmark.name)]
        super().__init__(outlets=outlets, trigger_rule=TriggerRule.ALL_DONE, **options)
        self.benchmark, self.steps = benchmark, steps

    def execute(self, context: Any) -> None:
        progress.prefer_standard_output()
        instance, run = context["ti"], context["dag_run"]
        states = instance.get_task_states(run.dag_id, run_ids=[run.run_id])[run.run_id]
        failed = sorted(task for task, state in states.items() if state == "failed")
        failed = failed[:_MOST_FAILURES]
        splits = (task for task in self.steps.ids("split") if states.get(task) == "skipped")
        skipped = list(splits)[:_MOST_FAILURES]
        done = endings(instance, [*failed, *skipped, RECORD, *_SHOWING])
        for task in set(failed) - done.failures.keys():
            done.endings[task] = Ending(read_at=datetime.now(UTC), reason=_KILLED)
        try:
            job = job_of(self.benchmark, context)
        except SeqbenchError:  # The form's date, for which the first task has failed.
            job = Job(self.benchmark)
        job = replace(job, task_url=instance.log_url.partition(f"/tasks/{self.task_id}")[0])
        context["outlet_events"][self.outlets[0]].extra = _extra(job, done, run.run_type)
        instance.xcom_push(note_plugin.KEY, self._note(job, done))
        check_receivers(job.settings)
        tell(context, job, self.steps, done)

    def _note(self, job: Job, done: Walk) -> list[str]:
        infos = {}
        with suppress(SeqbenchError, UnavailableError):  # That has failed a step, which says so.
            infos = {one: job.store.get(done.refs[one]).info for one in _SHOWING if one in done}
        told = [Bulletin(**one) for one in infos.get("summarise", {}).get("bulletins", [])]
        failures: dict[str, str] = {}
        skips: dict[str, str] = {}
        for task, why in done.failures.items():
            title = self.steps[task].title if task in self.steps else task
            # A verdict has the same cause.
            if job.as_of and task in done.starved:
                skips |= {} if told else {title: why}
            elif not (task == "gate" and told):
                failures[title] = without_secrets_of(job.settings, why)
        return wording.note(failures, skips, told, infos.get("announce", {}))


def _extra(job: Job, done: Walk, run_type: str) -> dict[str, Any]:
    verdicts = []
    for standing, _ in recorded_splits(job, done):
        (dataset, protocol), verdict = standing.place, standing.verdict(job.as_of)
        ruling = verdict.model_dump(include={"state", "causes", "at_fault"})
        verdicts.append({"dataset": dataset, "protocol": protocol} | ruling)
    return {
        "benchmark": job.benchmark.name,
        "as_of": job.date,
        "is_backfill": run_type == "backfill",
        "verdicts": verdicts,
        "failures": {
            task: without_secrets_of(job.settings, why)
            for task, why in done.failures.items()
            if not (job.as_of and task in done.starved)
        },
    }
