"""The Airflow DAGs of benchmarks that the files before this one have no room for."""

from pipeline.orchestration.benchmark_dags import benchmark_dags

dags = benchmark_dags(part=3)
