"""The Airflow DAG that notices changes in users' data and reruns the past dates they affect.

It compares the data with what each date saw, not events with a cursor, so nothing is missed in a
burst of files or while the scheduler is down.
"""

from datetime import UTC, datetime, timedelta
from typing import Any

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.sdk import DAG, BaseOperator, get_parsing_context
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from pipeline import progress
from pipeline.definition.benchmark import Benchmark
from pipeline.errors import SeqbenchError, UnavailableError
from pipeline.orchestration.new_data import dates_to_rerun, is_watched, reasons
from pipeline.orchestration.roster import read_roster
from pipeline.orchestration.tasks import RERUN_PREFIX
from pipeline.publishing.descriptions import as_text
from pipeline.settings import read_settings
from pipeline.steps.job import Job
from pipeline.store.names import slug

_LONGEST_REASON = 350  # It shares a note's 1,000 characters with the verdict.


class FindDates(BaseOperator):
    """Returns the arguments of a trigger for each affected date."""

    def __init__(self, benchmark: Benchmark, **options: Any) -> None:
        super().__init__(**options)
        self.benchmark = benchmark

    def execute(self, context: Any) -> list[dict[str, Any]]:
        progress.prefer_standard_output()
        instance, dag_id = context["ti"], slug(self.benchmark.name)
        if instance.get_dag(dag_id).is_paused:
            raise AirflowSkipException(f"{dag_id} is paused")
        if instance.get_dr_count(dag_id, states=["queued", "running"]):
            raise AirflowSkipException(f"{dag_id} has runs to finish first")
        try:
            dates = dates_to_rerun(job := Job(self.benchmark))
            why = reasons(job, [past.date for past in dates])
        except UnavailableError as error:
            raise AirflowSkipException(f"waiting: {error}") from None
        except SeqbenchError as error:
            raise AirflowFailException(str(error)) from None
        now = datetime.now(UTC)
        return [
            {
                # One run for one change: a rerun that fails is not started again and again.
                "trigger_run_id": f"{RERUN_PREFIX}{past.date.isoformat()}__{past.change}",
                "conf": {"as_of": past.date.isoformat()},
                "note": as_text(f"Rerun for new data. {why[past.date]}"[:_LONGEST_REASON]),
                # Queued runs start in this order. Not the date itself, or Airflow's dashboard
                # would file a failure in the past.
                "run_after": (now - timedelta(seconds=len(dates) - place)).isoformat(),
            }
            for place, past in enumerate(dates)
        ]


def new_data_dags() -> list[DAG]:
    """Empty if there is nothing to watch."""
    # A task parses this DAG again, and needs only the benchmark that its id ends in.
    task_id = get_parsing_context().task_id
    roster = read_roster(task_id.partition("__")[2] if task_id else None)
    watched = roster.planned(filter(is_watched, roster.benchmarks))
    if not (watched or roster.broken):
        return []
    with DAG(
        "seqbench_new_data",
        description="Reruns the past dates that new, changed or removed files affect.",
        tags={"seqbench"},
        schedule=timedelta(seconds=read_settings().watch_seconds),
        catchup=False,
        max_active_runs=1,
        is_paused_upon_creation=False,
        # The next look is the retry.
        default_args={"retries": 0, "execution_timeout": timedelta(hours=2)},
    ) as dag:
        if not watched:  # Or a typo in the only file would take this DAG's page away too.
            EmptyOperator(task_id="wait_for_the_file_to_be_mended")
        for benchmark, _ in watched:
            name = slug(benchmark.name)
            found = FindDates(benchmark=benchmark, task_id=f"find_dates__{name}")
            TriggerDagRunOperator.partial(
                task_id=f"rerun__{name}",
                trigger_dag_id=name,
                logical_date=None,
                skip_when_already_exists=True,
                # One by one, or a later date's run could start before an earlier one exists.
                max_active_tis_per_dag=1,
            ).expand_kwargs(found.output)
    return [dag]
