"""What a DAG file needs."""

from importlib import import_module

from pipeline.definition import plugins

import_module("airflow.dag_processing.dagbag")
import_module("pipeline.orchestration.benchmark_dags")
for family in ("dataset", "protocol", "reranker"):
    for name in plugins.offered(family):
        plugins.load(family, name)
