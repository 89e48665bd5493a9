"""The Airflow DAG that reruns the past dates that new data affects."""

from pipeline.orchestration.new_data_dag import new_data_dags

dags = new_data_dags()
