"""Shows broken benchmark files among Airflow's DAG import errors.

An error in a DAG file hides all of that file's DAGs, so this one holds none.
"""

from airflow.sdk.exceptions import AirflowException

from pipeline.orchestration.roster import problems

if found := problems():
    raise AirflowException("\n".join(["These benchmarks cannot run until mended:", *found]))
