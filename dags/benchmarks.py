"""An Airflow DAG for each benchmark file, with a task for each step of its plan."""

from contextlib import nullcontext
from datetime import UTC, datetime, timedelta
from typing import Any

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import (
    DAG,
    BaseOperator,
    BaseOperatorLink,
    BaseSensorOperator,
    CronTriggerTimetable,
    Param,
    TaskGroup,
    TriggerRule,
    get_parsing_context,
)
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException, AirflowTaskTimeout
from croniter import croniter

from pipeline import progress
from pipeline.definition import components
from pipeline.definition.benchmark import BUILT_IN, Benchmark
from pipeline.definition.plan import Plan
from pipeline.errors import SeqbenchError, UnavailableError, reason
from pipeline.orchestration import hardware, tasks
from pipeline.orchestration.catalogue import read_catalogue
from pipeline.settings import read_settings
from pipeline.steps import dag_runner, garbage, runner
from pipeline.steps.endings import Ending, Walk
from pipeline.steps.job import Job
from pipeline.store import keys
from pipeline.store.names import slug

CHECK = "check_settings"
ENDING = "ending"
request = dag_runner.read_request()
settings = read_settings()


def date_of(benchmark: Benchmark, context: Any) -> datetime | None:
    run = context["dag_run"]
    asked = None if run.run_type in ("scheduled", "backfill") else context["params"]["as_of"]
    return tasks.run_date(benchmark, asked, run.logical_date)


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
        job = Job(
            self.benchmark,
            date_of(self.benchmark, context),
            context["params"]["force"],
            task_url=None if request else instance.log_url,
            whole=request.whole if request else True,
            moves_alias=step.action != "announce" or not has_later_date(self.benchmark, context),
        )
        try:
            with hardware.own_gpu(settings) if step.wants_gpu else nullcontext():
                output = runner.execute(job, self.steps, step.id, done)
        except (Exception, AirflowTaskTimeout) as error:
            ending = done.endings.setdefault(step.id, Ending(read_at=datetime.now(UTC)))
            why = ending.reason = reason(error)
            if isinstance(error, AirflowTaskTimeout):
                ending.reason = (
                    f"it ran longer than timeout_hours = {self.benchmark.timeout_hours:g}"
                )
            instance.xcom_push(ENDING, ending.model_dump(mode="json"))
            if runner.is_skip(job, error):
                note = tasks.with_line(context["dag_run"].note, f"Skipped {step.title}: {why}")
                instance.update_dagrun_note(note)
                raise AirflowSkipException(why) from None
            # Clearing a task raises its max_tries, and so gives it all its retries again.
            retries_made = instance.try_number - 1 - (instance.max_tries - self.retries)
            if tasks.deserves_retry(self.benchmark, error, retries_made):
                raise
            advice = tasks.what_to_clear(self.steps, step, done, error)
            raise AirflowFailException(f"{ending.reason}{advice}") from None
        instance.xcom_push(ENDING, done.endings[step.id].model_dump(mode="json"))
        self.url = output.info.get("url", "")
        return output.ref


class EarlierDates(BaseSensorOperator):
    """Airflow's backfill runs dates side by side; the gate must hear them in order."""

    def poke(self, context: Any) -> bool:
        return context["ti"].get_previous_dagrun(state="running") is None


def endings(instance: Any, step_ids: list[str]) -> Walk:
    pulled = {step_id: instance.xcom_pull(step_id, key=ENDING) for step_id in step_ids}
    return Walk(endings={step_id: ending for step_id, ending in pulled.items() if ending})


def has_later_date(benchmark: Benchmark, context: Any) -> bool:
    """Whether this is a backfill whose next date is still to end, and will then move the alias."""
    run = context["dag_run"]
    if run.run_type != "backfill" or not benchmark.schedule:
        return False
    later = croniter(benchmark.schedule, run.logical_date).get_next(datetime)
    return bool(context["ti"].get_dr_count(run.dag_id, [later], states=["queued", "running"]))


def build_dag(benchmark: Benchmark, steps: Plan) -> DAG:
    cron = benchmark.schedule
    with DAG(
        slug(benchmark.name),
        description=benchmark.description[:2000],
        tags={"seqbench"},
        schedule=CronTriggerTimetable(cron, timezone="UTC", run_immediately=True) if cron else None,
        catchup=False,
        # Dates in order, so that the gate finds the date before. A backfill ignores it.
        max_active_runs=1,
        is_paused_upon_creation=benchmark.folder == BUILT_IN,
        params={
            "as_of": Param(
                None,
                type=["null", "string"],
                title="As of",
                description="Use only events before this time, such as 2024-03-01 (UTC).",
            ),
            "force": Param(
                False, type="boolean", title="Force", description="Recompute what is cached."
            ),
        },
        default_args={
            "execution_timeout": timedelta(hours=benchmark.timeout_hours),
            "retries": 0 if request else benchmark.retries,
            "retry_delay": timedelta(seconds=settings.retry_seconds),
            "retry_exponential_backoff": 2,
            "max_retry_delay": timedelta(hours=1),
        },
    ) as dag:
        add_tasks(benchmark, steps)
    return dag


def add_tasks(benchmark: Benchmark, steps: Plan) -> None:
    check = CheckSettings(benchmark=benchmark, task_id=CHECK)
    places = tasks.model_groups(steps)
    # A group's id allows fewer characters than a task's, and only its name is shown.
    groups = {
        place: TaskGroup(
            f"model-{keys.digest(place)}",
            prefix_group_id=False,
            group_display_name=" / ".join(place),
        )
        for place in dict.fromkeys(places.values())
    }
    on_gpu: dict[str, Any] = {"queue": settings.gpu_queue, "pool": settings.gpu_pool}
    operators: dict[str, BaseOperator] = {}
    for step in steps.values():
        operators[step.id] = RunStep(
            benchmark=benchmark,
            steps=steps,
            task_id=step.id,
            task_display_name=step.title,
            task_group=groups[places[step.id]] if step.id in places else None,
            trigger_rule=TriggerRule.ALL_DONE if step.gathers else TriggerRule.ALL_SUCCESS,
            retries=0 if request else tasks.most_retries(benchmark, step),
            **(on_gpu if step.wants_gpu else {}),
        )
        sources = [operators[source] for source in dict.fromkeys(step.needs + step.gathers)]
        operators[step.id].set_upstream(sources or check)
    if benchmark.schedule and not request:
        wait = EarlierDates(task_id="earlier_dates", mode="reschedule", poke_interval=10)
        operators[runner.RECORD] >> wait >> operators["judge"]
    end = EmptyOperator(task_id="all_succeeded", trigger_rule=TriggerRule.NONE_FAILED)
    end.set_upstream([operators[step_id] for step_id in tasks.unwatched(steps)])


@garbage.as_whole_process()
def run_once(dag: DAG, steps: Plan, request: dag_runner.Request) -> Walk:
    from airflow.utils.db import initdb

    initdb()
    run = dag.test(logical_date=None, run_conf={"as_of": request.as_of, "force": request.force})
    instances = {one.task_id: one for one in run.get_task_instances()}
    if instances[CHECK].state != "success":
        raise UnavailableError(f"{CHECK} failed")
    walk = endings(instances[CHECK], list(steps))
    for step_id in steps.keys() - walk.endings.keys():
        if instances[step_id].state == "failed":
            crash = Ending(read_at=datetime.now(UTC), reason="it crashed; see Airflow's log")
            walk.endings[step_id] = crash
    return walk


planned = read_catalogue(get_parsing_context().dag_id).planned
dags = [build_dag(benchmark, steps) for benchmark, steps in planned]

if __name__ == "__main__" and request:
    dag_runner.write_walk(run_once(dags[0], planned[0][1], request))
