"""The Airflow DAGs, which the files in dags/ only name, and the processes that run them."""
