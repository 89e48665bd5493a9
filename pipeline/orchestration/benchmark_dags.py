"""An Airflow DAG for each benchmark file, with a task for each step of its plan."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import (
    DAG,
    BaseOperator,
    Param,
    TaskGroup,
    TriggerRule,
    get_parsing_context,
)

from pipeline.definition.benchmark import BUILT_IN, Benchmark
from pipeline.definition.plan import Plan, plan
from pipeline.errors import UnavailableError
from pipeline.orchestration import assets, note_plugin, roster, tasks, wording
from pipeline.orchestration.operators import (
    Announce,
    CheckSettings,
    EarlierDates,
    Refuse,
    RunStep,
    endings,
)
from pipeline.orchestration.verdict_task import TellVerdict
from pipeline.settings import Settings, read_settings
from pipeline.steps import dag_runner, garbage, runner
from pipeline.steps.endings import Ending
from pipeline.store import keys
from pipeline.store.names import slug

_CHECK = "check_settings"
_SENSOR_RETRIES = 100
_LONGEST_DESCRIPTION, _LONGEST_NAME = 2000, 100
# Loose: it only keeps the form from taking another order of day and month. A refusal quotes both.
_YEAR_FIRST: dict[str, Any] = {
    "pattern": r"^(\d{4}-?\d\d-?\d\d([T ].*)?)?$",
    "$comment": "Write the year first, as in 2024-03-01.",
}


@garbage.rare_full_collections()
def benchmark_dags(part: int) -> list[DAG]:
    """Those of one DAG file. `part` counts from 1."""
    # A task parses its file again. It needs only its own DAG, even if that has just moved.
    dag_id = get_parsing_context().dag_id
    found, is_served = roster.read_roster(dag_id), not dag_runner.read_request()
    benchmarks = found.benchmarks if dag_id else found.parts[part - 1]
    if part > 1 and not dag_id:  # The first file stands in for those that no file has.
        found.broken.clear()
    dags = [_build_dag(one, steps, is_served) for one, steps in found.planned(benchmarks)]
    return dags + [_stand_in(file, cause) for file, cause in found.broken.items()]


def _stand_in(file: Path, cause: str) -> DAG:
    """Keeps a broken benchmark's page and its earlier runs, and shows the cause there."""
    with DAG(
        slug(file.stem),
        description=f"Broken: {cause}"[:_LONGEST_DESCRIPTION],
        dag_display_name=f"{file.stem} is broken: {cause}"[:_LONGEST_NAME],
        max_active_runs=0,  # Queued runs wait until it is mended.
        doc_md=wording.about_broken(file, cause),
        tags={"seqbench", "broken"},
        is_paused_upon_creation=False,
    ) as dag:
        Refuse(cause=f"{file}: {cause}", task_id="mend_the_file", retries=0)
    return dag


def _build_dag(benchmark: Benchmark, steps: Plan, is_served: bool) -> DAG:
    """A DAG that no scheduler serves is run once, alone, and retries nothing."""
    settings = read_settings()
    with DAG(
        slug(benchmark.name),
        description=wording.summary_of(benchmark)[:_LONGEST_DESCRIPTION],
        doc_md=wording.about(benchmark, has_gate="gate" in steps),
        tags={"seqbench"},
        schedule=assets.schedule_of(benchmark) if is_served else None,
        catchup=False,
        # Dates in order, so that the gate finds the date before. A backfill ignores it.
        max_active_runs=1,
        is_paused_upon_creation=benchmark.folder == BUILT_IN,
        default_args={
            "execution_timeout": timedelta(hours=benchmark.timeout_hours),
            "retries": benchmark.retries if is_served else 0,
            "retry_delay": timedelta(seconds=settings.retry_seconds),
            "retry_exponential_backoff": 2,
            "max_retry_delay": timedelta(hours=1),
        },
    ) as dag:
        _add_tasks(benchmark, steps, settings, is_served)
    # Last, or each task would get a copy, and checking those is most of the cost of parsing.
    dag.params["as_of"] = Param(
        None,
        type=["null", "string"],
        **_YEAR_FIRST,
        title="As of",
        description="Use only events before this time, such as 2024-03-01 (UTC).",
    )
    dag.params["force"] = Param(
        False, type="boolean", title="Force", description="Recompute what is cached."
    )
    return dag


def _add_tasks(benchmark: Benchmark, steps: Plan, settings: Settings, is_served: bool) -> None:
    check = CheckSettings(benchmark=benchmark, task_id=_CHECK)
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
        operator = Announce if step.action == "announce" and is_served else RunStep
        operators[step.id] = operator(
            benchmark=benchmark,
            steps=steps,
            task_id=step.id,
            task_display_name=step.title,
            task_group=groups[places[step.id]] if step.id in places else None,
            trigger_rule=TriggerRule.ALL_DONE if step.gathers else TriggerRule.ALL_SUCCESS,
            retries=tasks.most_retries(benchmark, step) if is_served else 0,
            max_active_tis_per_dag=1 if steps.shares_work_with_other_dates(step) else None,
            **(on_gpu if step.wants_gpu else {}),
        )
        sources = [operators[source] for source in dict.fromkeys(step.needs + step.gathers)]
        operators[step.id].set_upstream(sources or check)
    if benchmark.schedule and is_served:
        wait = EarlierDates(
            task_id="earlier_dates",
            task_display_name="wait for earlier dates",
            mode="reschedule",
            poke_interval=settings.retry_seconds,
            # A scheduler that lags can take the end of one look for a crash of the next.
            retries=_SENSOR_RETRIES,
            retry_exponential_backoff=0,
        )
        operators[runner.RECORD] >> wait >> operators["judge"]
    end = EmptyOperator(task_id="all_succeeded", trigger_rule=TriggerRule.NONE_FAILED)
    end.set_upstream([operators[step_id] for step_id in tasks.unwatched(steps)])
    if is_served:  # Or the command that started the DAG tells.
        last = [one for one in operators.values() if one.downstream_task_ids == {end.task_id}]
        TellVerdict(benchmark=benchmark, steps=steps, task_id=note_plugin.TASK).set_upstream(last)


@garbage.as_whole_process()
def run_request() -> None:
    """The other end of `dag_runner.walk_dag`."""
    from airflow.utils.db import initdb

    request = dag_runner.read_request()
    assert request
    steps = plan(request.benchmark)
    dag = _build_dag(request.benchmark, steps, is_served=False)
    initdb()
    run = dag.test(logical_date=None, run_conf={"as_of": request.as_of, "force": request.force})
    instances = {one.task_id: one for one in run.get_task_instances()}
    if instances[_CHECK].state != "success":
        raise UnavailableError(f"{_CHECK} failed")
    walk = endings(instances[_CHECK], list(steps))
    for step_id in steps.keys() - walk.endings.keys():
        if instances[step_id].state == "failed":
            crash = Ending(read_at=datetime.now(UTC), reason="it crashed; see Airflow's log")
            walk.endings[step_id] = crash
    dag_runner.write_walk(walk)


if __name__ == "__main__":
    run_request()
