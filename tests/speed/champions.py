"""A run's champion, as its users load it."""

from tests.speed.processes import seqbench


def crowned(home, benchmark):
    """Runs the benchmark, and returns the address of the model that has the alias."""
    from mlflow import MlflowClient

    seqbench(home, "run", benchmark)
    uri = f"sqlite:///{home}/mlflow.db"
    client = MlflowClient(uri, uri)
    (model,) = client.search_registered_models()
    return client.get_model_version_by_alias(model.name, "champion").source
