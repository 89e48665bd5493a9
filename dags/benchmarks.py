"""The Airflow DAGs of the smallest benchmarks: of all, unless they have thousands of steps."""

from pipeline.orchestration.benchmark_dags import benchmark_dags

dags = benchmark_dags(part=1)
