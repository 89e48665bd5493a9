"""The tasks of a benchmark's DAG."""

from contextlib import nullcontext
from datetime import UTC, datetime
from typing import Any

from airflow.sdk import BaseOperator, BaseOperatorLink, BaseSensorOperator
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException, AirflowTaskTimeout

from pipeline import progress
from pipeline.definition import components
from pipeline.definition.benchmark import Benchmark
from pipeline.definition.plan import Plan, Step
from pipeline.errors import SeqbenchError, reason
from pipeline.orchestration import hardware, tasks
from pipeline.steps import dag_runner, runner
from pipeline.steps.endings import Ending, Walk
from pipeline.steps.job import Job

_ENDING = "ending"


class MlflowLink(BaseOperatorLink):
    name = "MLflow"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        return operator.url


class CheckSettings(BaseOperator):
    """Models' own settings need torch, which is too slow to import while parsing."""

    def __init__(self, benchmark: Benchmark, **options: Any) -> None:
        super().__init__(**options)
        self.benchmark = benchmark

    def execute(self, context: Any) -> None:
        try:
            _date_of(self.benchmark, context)
            components.check(self.benchmark)
        except SeqbenchError as error:
            raise AirflowFailException(str(error)) from None


class RunStep(BaseOperator):
    """Returns the ref of its output and pushes how it ended. XCom carries nothing larger."""

    operator_extra_links = (MlflowLink(),)

    def __init__(self, benchmark: Benchmark, steps: Plan, **options: Any) -> None:
        super().__init__(**options)
        self.benchmark, self.steps = benchmark, steps
        self.url = ""

    def execute(self, context: Any) -> str:
        progress.prefer_standard_output()
        instance, step = context["ti"], self.steps[self.task_id]
        done = endings(instance, tasks.looks_at(self.steps, step))
        if not step.can_run(done) or (step.action == runner.RECORD and not done.endings):
            raise AirflowSkipException("the earlier steps gave no result")
        job = self._job(step, context)
        if step.action == runner.RECORD and job.as_of and done.starved:
            run = context["dag_run"]
            if not tasks.may_have_users_note(run.run_type, run.run_id, run.clear_number):
                instance.update_dagrun_note(tasks.note_of_skips(self.steps, done))
        try:
            with hardware.own_gpu(job.settings) if step.wants_gpu else nullcontext():
                output = runner.execute(job, self.steps, step.id, done)
        except (Exception, AirflowTaskTimeout) as error:
            ending = done.endings.setdefault(step.id, Ending(read_at=datetime.now(UTC)))
            why = ending.reason = reason(error)
            if isinstance(error, AirflowTaskTimeout):
                hours = self.benchmark.timeout_hours
                why = ending.reason = f"it ran longer than timeout_hours = {hours:g}"
            instance.xcom_push(_ENDING, ending.model_dump(mode="json"))
            if runner.is_skip(job, error):
                raise AirflowSkipException(why) from None
            # Clearing a task raises its max_tries, and so gives it all its retries again.
            retries_made = instance.try_number - 1 - (instance.max_tries - self.retries)
            if tasks.deserves_retry(self.benchmark, error, retries_made):
                raise
            advice = tasks.what_to_clear(self.steps, step, done, error)
            raise AirflowFailException(why + advice) from None
        instance.xcom_push(_ENDING, done.endings[step.id].model_dump(mode="json"))
        self.url = output.info.get("url", "")
        return output.ref

    def _job(self, step: Step, context: Any) -> Job:
        request = dag_runner.read_request()
        return Job(
            self.benchmark,
            _date_of(self.benchmark, context),
            context["params"]["force"],
            task_url=None if request else context["ti"].log_url,
            whole=request.whole if request else True,
            moves_alias=step.action != "announce" or not _has_later_date(self.benchmark, context),
        )


class EarlierDates(BaseSensorOperator):
    """Airflow's backfill runs dates side by side; the gate must hear them in order."""

    def poke(self, context: Any) -> bool:
        # Not queued ones: in a backfill that runs backwards, those wait for this run's slot.
        return context["ti"].get_previous_dagrun(state="running") is None


def endings(instance: Any, step_ids: list[str]) -> Walk:
    pulled = {step_id: instance.xcom_pull(step_id, key=_ENDING) for step_id in step_ids}
    return Walk(endings={step_id: ending for step_id, ending in pulled.items() if ending})


def _date_of(benchmark: Benchmark, context: Any) -> datetime | None:
    run = context["dag_run"]
    asked = None if run.run_type in ("scheduled", "backfill") else context["params"]["as_of"]
    return tasks.run_date(benchmark, asked, run.logical_date)


def _has_later_date(benchmark: Benchmark, context: Any) -> bool:
    """Whether this is a backfill with a later date still to end, which will move the alias."""
    run = context["dag_run"]
    if run.run_type != "backfill" or not benchmark.schedule:
        return False
    later = tasks.next_dates(benchmark.schedule, run.logical_date)
    return bool(context["ti"].get_dr_count(run.dag_id, later, states=["queued", "running"]))
