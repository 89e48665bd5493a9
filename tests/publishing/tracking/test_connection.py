import pytest

from pipeline.publishing.tracking.connection import connect
from pipeline.settings import read_settings


@pytest.mark.filterwarnings("error::sqlalchemy.exc.SADeprecationWarning")
def test_a_new_sqlite_database_may_have_options_in_its_address(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/new/mlflow.db?timeout=30")
    tracker = connect(read_settings())
    assert tracker.client.get_experiment(tracker.experiment_id("shop")).name == "shop"
    assert [path.name for path in (tmp_path / "new").iterdir()] == ["mlflow.db"]
