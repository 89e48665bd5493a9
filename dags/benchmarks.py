"""An Airflow DAG for each benchmark file, with a task for each step of its plan."""

from contextlib import nullcontext
from datetime import datetime, timedelta
from typing import Any

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import (
    DAG,
    BaseOperator,
    BaseOperatorLink,
    CronTriggerTimetable,
    Param,
    TaskGroup,
    TriggerRule,
    get_parsing_context,
)
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException, AirflowTaskTimeout

from pipeline import progress
from pipeline.definition import components
from pipeline.definition.benchmark import BUILT_IN, Benchmark
from pipeline.definition.plan import Plan, Step, slug
from pipeline.errors import NotEnoughDataError, SeqbenchError, UnavailableError
from pipeline.orchestration import hardware, tasks
from pipeline.orchestration.catalogue import read_catalogue
from pipeline.settings import read_settings
from pipeline.steps import dag_runner, garbage, runner
from pipeline.steps.job import Job
from pipeline.store import keys

CHECK = "check_settings"
FAILURE = "failure"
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
    """Returns the ref of the step's output: XCom carries nothing larger."""

    operator_extra_links = (MlflowLink(),)

    def __init__(self, benchmark: Benchmark, step: Step, **options: Any) -> None:
        super().__init__(**options)
        self.benchmark, self.step = benchmark, step
        self.url = ""

    def execute(self, context: Any) -> str:
        progress.prefer_standard_output()
        instance, step = context["ti"], self.step
        pulled = {source: instance.xcom_pull(source) for source in step.needs + step.gathers}
        refs = {source: ref for source, ref in pulled.items() if ref}
        if not step.can_run(refs):
            raise AirflowSkipException("the earlier steps gave no result")
        job = Job(
            self.benchmark,
            date_of(self.benchmark, context),
            context["params"]["force"],
            task_url=None if request else instance.log_url,
            whole=request.whole if request else True,
        )
        try:
            with hardware.own_gpu(settings) if step.wants_gpu else nullcontext():
                ref = runner.execute(job, step, refs)
            self.url = job.store.get(ref).info.get("url", "")
        except (Exception, AirflowTaskTimeout) as error:
            why, starved = runner.reason(error), isinstance(error, NotEnoughDataError)
            if isinstance(error, AirflowTaskTimeout):
                why = f"it ran for longer than timeout_hours = {self.benchmark.timeout_hours:g}"
            instance.xcom_push(FAILURE, {"reason": why, "starved": starved})
            if runner.is_skip(job, error):
                instance.update_dagrun_note(f"Skipped {step.title}: {why}")
                raise AirflowSkipException(why) from None
            # Clearing a task raises its max_tries, and so gives it all its retries again.
            retries_made = instance.try_number - 1 - (instance.max_tries - self.retries)
            if tasks.deserves_retry(self.benchmark, error, retries_made):
                raise
            raise AirflowFailException(why) from None
        return ref


def build_dag(benchmark: Benchmark, steps: Plan) -> DAG:
    cron = benchmark.schedule
    with DAG(
        slug(benchmark.name),
        description=benchmark.description[:2000],
        tags={"seqbench"},
        schedule=CronTriggerTimetable(cron, timezone="UTC", run_immediately=True) if cron else None,
        catchup=False,
        # Dates in order, so that the gate finds the result of the date before.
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
            step=step,
            task_id=step.id,
            task_display_name=step.title,
            task_group=groups[places[step.id]] if step.id in places else None,
            trigger_rule=TriggerRule.ALL_DONE if step.gathers else TriggerRule.ALL_SUCCESS,
            retries=0 if request else tasks.most_retries(benchmark, step),
            **(on_gpu if step.wants_gpu else {}),
        )
        sources = [operators[source] for source in dict.fromkeys(step.needs + step.gathers)]
        operators[step.id].set_upstream(sources or check)
    end = EmptyOperator(task_id="all_succeeded", trigger_rule=TriggerRule.NONE_FAILED)
    end.set_upstream([operators[step_id] for step_id in tasks.unwatched(steps)])


@garbage.as_whole_process()
def run_once(dag: DAG, steps: Plan, request: dag_runner.Request) -> runner.Walk:
    from airflow.utils.db import initdb

    initdb()
    run = dag.test(logical_date=None, run_conf={"as_of": request.as_of, "force": request.force})
    instances, walk = {one.task_id: one for one in run.get_task_instances()}, runner.Walk()
    if instances[CHECK].state != "success":
        raise UnavailableError(f"{CHECK} failed")
    for step_id in steps:
        instance = instances[step_id]
        if instance.state == "success":
            walk.refs[step_id] = instance.xcom_pull(step_id)
        elif failure := instance.xcom_pull(step_id, key=FAILURE):
            walk.failures[step_id] = failure["reason"]
            if failure["starved"]:
                walk.starved.add(step_id)
        elif instance.state == "failed":
            walk.failures[step_id] = "it crashed; see Airflow's log"
    return walk


planned = read_catalogue(get_parsing_context().dag_id).planned
dags = [build_dag(benchmark, steps) for benchmark, steps in planned]

if __name__ == "__main__" and request:
    dag_runner.write_walk(run_once(dags[0], planned[0][1], request))
