"""Airflow around the plan: its environment, and runs of a DAG with no server."""
