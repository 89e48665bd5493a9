"""The tasks of a benchmark's DAG."""

from contextlib import nullcontext
from datetime import UTC, datetime
from typing import Any

from airflow.sdk import AssetAlias, BaseOperator, BaseOperatorLink, BaseSensorOperator
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException, AirflowTaskTimeout

from pipeline import progress
from pipeline.definition.benchmark import Benchmark
from pipeline.definition.plan import Plan
from pipeline.errors import SeqbenchError, reason
from pipeline.orchestration import assets, tasks
from pipeline.publishing.announced import read_announced
from pipeline.settings import read_settings
from pipeline.steps import dag_runner, runner
from pipeline.steps.alerts import Alerts
from pipeline.steps.endings import Ending, Walk
from pipeline.steps.job import Job
from pipeline.steps.shortcuts import check_once
from pipeline.steps.slots import own_slot

_ENDING = "ending"
_AS_LAST_DATE = ("announce", "recommend")  # The steps that a backfill's earlier dates cut short.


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
            date_of(self.benchmark, context)
            check_once(self.benchmark, read_settings())
        except SeqbenchError as error:
            ending = Ending(read_at=datetime.now(UTC), reason=str(error))
            context["ti"].xcom_push(_ENDING, ending.model_dump(mode="json"))
            raise AirflowFailException(str(error)) from None


class Refuse(BaseOperator):
    def __init__(self, cause: str, **options: Any) -> None:
        super().__init__(**options)
        self.cause = cause

    def execute(self, context: Any) -> None:
        raise AirflowFailException(self.cause)


class RunStep(BaseOperator):
    """Returns the ref of its output and pushes how it ended. XCom carries nothing larger."""

    operator_extra_links = (MlflowLink(),)

    def __init__(self, benchmark: Benchmark, steps: Plan, **options: Any) -> None:
        super().__init__(**options)
        self.benchmark, self.steps = benchmark, steps
        self.url = ""
        self.custom_operator_name = steps[options["task_id"]].action

    def execute(self, context: Any) -> str:
        progress.prefer_standard_output()
        instance, step = context["ti"], self.steps[self.task_id]
        done = endings(instance, tasks.looks_at(self.steps, step))
        if not step.can_run(done) or (step.action == runner.RECORD and not done.endings):
            raise AirflowSkipException("the earlier steps gave no result")
        job = job_of(self.benchmark, context, asks_for_others=step.action in _AS_LAST_DATE)
        try:
            is_large = step.wants_gpu and runner.needs_whole_device(job, step, done)
            with own_slot(job.settings, is_large) if step.wants_gpu else nullcontext():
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
                has_more_tries = instance.try_number <= instance.max_tries
                if retries_made == self.benchmark.retries and has_more_tries:
                    # An outage is waited out for hours, which is too late for the news of it.
                    tell(context, job, self.steps, Walk(endings={step.id: ending}), is_retried=True)
                self.log.error("%s", why)  # Airflow's own traceback starts with Airflow's lines.
                raise
            advice = tasks.what_to_clear(self.steps, step, done, error)
            raise AirflowFailException(why + advice) from None
        instance.xcom_push(_ENDING, done.endings[step.id].model_dump(mode="json"))
        self.url = output.info.get("url", "")
        self.follow_up(job, context)
        return output.ref

    def follow_up(self, job: Job, context: Any) -> None:
        pass


class Announce(RunStep):
    """Emits the champion's asset if MLflow's alias now gives something else to deploy."""

    def __init__(self, benchmark: Benchmark, **options: Any) -> None:
        asset = assets.champion_asset(benchmark.name)
        outlets = [AssetAlias(f"{asset.name}-changes")]
        super().__init__(benchmark=benchmark, inlets=[asset], outlets=outlets, **options)

    def follow_up(self, job: Job, context: Any) -> None:
        name = job.benchmark.name
        assets.emit_if_changed(context, name, read_announced(job.store, name), job.settings)


class EarlierDates(BaseSensorOperator):
    """Airflow's backfill runs dates side by side; the gate must hear them in order."""

    def poke(self, context: Any) -> bool:
        # Not queued ones: in a backfill that runs backwards, those wait for this run's slot.
        return context["ti"].get_previous_dagrun(state="running") is None


def endings(instance: Any, step_ids: list[str]) -> Walk:
    pulled = {step_id: instance.xcom_pull(step_id, key=_ENDING) for step_id in step_ids}
    return Walk(endings={step_id: ending for step_id, ending in pulled.items() if ending})


def job_of(benchmark: Benchmark, context: Any, asks_for_others: bool = False) -> Job:
    request = dag_runner.read_request()
    return Job(
        benchmark,
        date_of(benchmark, context),
        context["params"]["force"],
        task_url=None if request else context["ti"].log_url,
        whole=request.whole if request else True,
        moves_alias=not (asks_for_others and _has_date_to_come(benchmark, context)),
    )


def tell(context: Any, job: Job, steps: Plan, done: Walk, is_retried: bool = False) -> None:
    """The last of many runs tells of all. If two end at once, the lookout does."""
    run, alerts = context["dag_run"], Alerts(job.benchmark.name, job.settings)
    alerts.hear(job, steps, done, is_retried)
    alerts.send(
        more_to_come=tasks.is_one_of_many(run.run_type, run.run_id)
        and context["ti"].get_dr_count(run.dag_id, states=["queued", "running"]) > 1
    )


def date_of(benchmark: Benchmark, context: Any) -> datetime | None:
    run = context["dag_run"]
    if run.run_type == "asset_triggered":
        return tasks.woken_date(benchmark, run.run_after)
    asked = None if run.run_type in ("scheduled", "backfill") else context["params"]["as_of"]
    return tasks.run_date(benchmark, asked, run.logical_date)


def _has_date_to_come(benchmark: Benchmark, context: Any) -> bool:
    """Whether this is a backfill with a date that ends after this one, and will move the alias."""
    run = context["dag_run"]
    if run.run_type != "backfill" or not benchmark.schedule:
        return False
    later = tasks.next_dates(benchmark.schedule, run.logical_date)
    earlier = tasks.next_dates(benchmark.schedule, run.logical_date, backwards=True)
    count = context["ti"].get_dr_count
    return bool(
        count(run.dag_id, later, states=["queued", "running"])
        or count(run.dag_id, earlier, states=["queued"])  # It runs backwards.
    )
