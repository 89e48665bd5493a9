"""The Airflow DAG that tells of champions that changed outside Airflow, and of broken files."""

from pipeline.orchestration.lookout_dag import lookout_dag

dag = lookout_dag()
