"""An Airflow DAG for each benchmark file, with a task for each step of its plan."""

from datetime import datetime, timedelta

from airflow.sdk import DAG, Param, TriggerRule, get_current_context, task
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from pipeline.benchmark import Benchmark, benchmark_files, load_benchmark
from pipeline.errors import SeqbenchError
from pipeline.job import Job
from pipeline.orchestration import one_off
from pipeline.plan import Step, plan, slug
from pipeline.runner import Walk, describe, execute

FAILURE = "failure"


def run_step(benchmark: Benchmark, step: Step) -> str:
    context = get_current_context()
    instance, params = context["ti"], context["params"]
    as_of = datetime.fromisoformat(params["as_of"]) if params["as_of"] else None
    pulled = {source: instance.xcom_pull(source) for source in step.needs + step.gathers}
    refs = {source: ref for source, ref in pulled.items() if ref}
    if step.inputs and not refs:
        raise AirflowSkipException("no earlier step gave a result")
    try:
        return execute(Job(benchmark, as_of, params["force"]), step, refs)
    except Exception as error:
        instance.xcom_push(FAILURE, describe(error).splitlines()[-1])
        if isinstance(error, SeqbenchError):
            raise AirflowFailException(str(error)) from None
        raise


def build_dag(benchmark: Benchmark) -> DAG:
    params = {"as_of": Param(None, type=["null", "string"]), "force": Param(False, type="boolean")}
    with DAG(slug(benchmark.name), description=benchmark.description, params=params) as dag:
        for step in plan(benchmark).values():
            operator = task(
                task_id=step.id,
                queue="gpu" if step.wants_gpu else "default",
                trigger_rule=TriggerRule.ALL_DONE if step.gathers else TriggerRule.ALL_SUCCESS,
                execution_timeout=timedelta(hours=12),
            )(lambda step=step: run_step(benchmark, step))().operator
            operator.set_upstream([dag.get_task(source) for source in step.needs + step.gathers])
    return dag


def run_once(dag: DAG, request: one_off.Request) -> Walk:
    from airflow.utils.db import initdb

    initdb()
    as_of = request.as_of.isoformat() if request.as_of else None
    run = dag.test(logical_date=None, run_conf={"as_of": as_of, "force": request.force})
    walk = Walk()
    for instance in run.get_task_instances():
        if instance.state == "success":
            walk.refs[instance.task_id] = instance.xcom_pull(instance.task_id)
        elif instance.state == "failed":
            walk.failures[instance.task_id] = (
                instance.xcom_pull(instance.task_id, key=FAILURE) or "see the log"
            )
    return walk


request = one_off.read_request()
benchmarks = [request.benchmark] if request else map(load_benchmark, benchmark_files().values())
dags = [build_dag(benchmark) for benchmark in benchmarks]

if __name__ == "__main__" and request:
    one_off.write_walk(run_once(dags[0], request))
