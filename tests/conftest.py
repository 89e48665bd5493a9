import os
from pathlib import Path

import pytest

from pipeline.steps import garbage

# Tests run side by side, and their tensors are too small to gain from threads.
os.environ.setdefault("OMP_NUM_THREADS", "1")


def pytest_collection_modifyitems(items):
    """The longest files first, or one process would end long after the others."""
    longest = (
        "test_up.py",
        "stack",
        "test_researcher_path.py",
        "upgrade",
        "test_months.py",
        "real",
    )
    items.sort(key=lambda one: [name not in one.path.parts[-2:] for name in longest])


@pytest.fixture(autouse=True)
def home(request, tmp_path, monkeypatch):
    """A new SEQBENCH_HOME, and none of the developer's own settings."""
    needs_data = any(request.node.get_closest_marker(name) for name in ("data", "stack"))
    for name in list(os.environ):
        if name.startswith(("SEQBENCH_", "AIRFLOW", "MLFLOW_TRACKING", "MLFLOW_REGISTRY")) and not (
            needs_data and name == "SEQBENCH_RAW_DIR"
        ):
            monkeypatch.delenv(name)
    monkeypatch.setenv("SEQBENCH_HOME", str(tmp_path / "home"))
    # A worker takes seconds to start, and lacks what a test has patched.
    monkeypatch.setenv("SEQBENCH_JOBS", "1")
    return tmp_path / "home"


@pytest.fixture(scope="session", autouse=True)
def _rare_full_collections():
    with garbage.rare_full_collections():
        yield


@pytest.fixture(scope="session")
def _empty_mlflow_database(tmp_path_factory):
    from pipeline.publishing.tracking.connection import create_database

    folder = tmp_path_factory.mktemp("mlflow")
    create_database(folder / "mlflow.db", folder / "artifacts")
    return folder / "mlflow.db"


@pytest.fixture
def mlflow_client(home, _empty_mlflow_database):
    """A client for the default tracking store, which is copied: creating one takes seconds."""
    from pipeline.publishing.tracking.connection import connect
    from pipeline.settings import read_settings

    home.mkdir(exist_ok=True)
    (home / "mlflow.db").write_bytes(_empty_mlflow_database.read_bytes())
    return connect(read_settings()).client


@pytest.fixture
def quick_collections():
    """For tests with many refits, each of which would walk the whole process's objects."""
    with garbage.collected_at_end():
        yield


@pytest.fixture
def raw_dir():
    """The real datasets. Only for tests marked `data` or `stack`."""
    return Path(os.environ["SEQBENCH_RAW_DIR"]).absolute()
