"""The Airflow DAG that tells what no benchmark's own run can.

That is a champion that changed outside Airflow, a file too broken to have a DAG, and a message
that no receiver took.
"""

from datetime import timedelta
from pathlib import Path
from typing import Any

from airflow.sdk import DAG, AssetAlias, BaseOperator

from pipeline import progress
from pipeline.orchestration import assets
from pipeline.orchestration.roster import problems, read_roster
from pipeline.publishing.alerts.wording import News
from pipeline.publishing.announced import read_announced
from pipeline.settings import read_settings
from pipeline.steps.alerts import Alerts
from pipeline.store.names import slug
from pipeline.store.outputs import Store

DAG_ID = "seqbench_lookout"


class LookOut(BaseOperator):
    def __init__(self, benchmarks: list[str], **options: Any) -> None:
        super().__init__(
            inlets=list(map(assets.champion_asset, benchmarks)),
            outlets=[AssetAlias("seqbench/changes-outside-airflow")],
            **options,
        )
        self.benchmarks = benchmarks

    def execute(self, context: Any) -> None:
        progress.prefer_standard_output()
        settings, instance = read_settings(), context["ti"]
        if settings.notify:
            files = Alerts(DAG_ID, settings, instance.log_url.partition(f"/dags/{DAG_ID}")[0])
            for problem in problems():
                file, _, cause = problem.partition(": ")
                files.add(News(kind="file", subject=Path(file).name, cause=cause))
            files.all_clear()
            files.send()
            for name in self.benchmarks:
                if not instance.get_dr_count(slug(name), states=["queued", "running"]):
                    Alerts(name, settings).send()
        store = Store(settings)
        for name in self.benchmarks:
            # In this order: a task that has written this either still runs, or has its event.
            announced = read_announced(store, name)
            if announced.aliases and not instance.get_ti_count(
                slug(name), task_ids=["announce"], states=["running"]
            ):
                assets.emit_if_changed(context, name, announced, settings)


def lookout_dag() -> DAG:
    with DAG(
        DAG_ID,
        description="Tells of champions that changed outside Airflow, and of broken files.",
        tags={"seqbench"},
        schedule=timedelta(seconds=read_settings().watch_seconds),
        catchup=False,
        max_active_runs=1,
        is_paused_upon_creation=False,
        # The next look is the retry.
        default_args={"retries": 0, "execution_timeout": timedelta(minutes=30)},
    ) as dag:
        LookOut(benchmarks=[one.name for one in read_roster().benchmarks], task_id="look")
    return dag
