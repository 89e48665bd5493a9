"""What the DAGs do, and the processes that run them. Imports nothing of Airflow itself."""
