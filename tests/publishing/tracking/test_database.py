import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import alembic.command
import alembic.config
import mlflow
import pytest

from pipeline.errors import SeqbenchError
from pipeline.publishing.tracking import database
from pipeline.publishing.tracking.connection import connect
from pipeline.settings import Settings

pytestmark = pytest.mark.slow

PREPARE = """
from pipeline.publishing.tracking import database
from pipeline.settings import Settings
{}
database.prepare_embedded(Settings())
"""


def fill(home, experiment="shop"):
    """A run with a file, registered as the champion."""
    tracker = connect(Settings(home=home))
    client = tracker.client
    run = client.create_run(tracker.experiment_id(experiment), tags={"seqbench.key": "k"}).info
    client.log_metric(run.run_id, "ndcg", 0.5)
    client.log_text(run.run_id, "weights", "model/file")
    client.create_registered_model(experiment)
    client.create_model_version(experiment, f"{run.artifact_uri}/model", run.run_id)
    client.set_registered_model_alias(experiment, "champion", "1")
    return run.run_id


def assert_whole(home, run_id):
    client = connect(Settings(home=home)).client
    run = client.get_run(run_id)
    assert (run.data.metrics, run.data.tags["seqbench.key"]) == ({"ndcg": 0.5}, "k")
    champion = client.get_model_version_by_alias("shop", "champion")
    address = client.get_model_version_download_uri("shop", champion.version)
    assert address == champion.source == f"{run.info.artifact_uri}/model"
    assert address.startswith(f"{home.as_uri()}/artifacts/")
    assert mlflow.artifacts.load_text(f"{address}/file") == "weights"


def execute(file, statement):
    with closing(sqlite3.connect(file)) as connection, connection:
        return connection.execute(statement).fetchall()


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def make_older(file):
    """Undoes MLflow's latest migration."""
    config = alembic.config.Config(Path(mlflow.__file__).parent / "store/db_migrations/alembic.ini")
    config.set_main_option("script_location", "mlflow:store/db_migrations")
    config.set_main_option("sqlalchemy.url", f"sqlite:///{file}")
    alembic.command.downgrade(config, "-1")


def revision(file):
    return execute(file, "SELECT version_num FROM alembic_version")


def prepare_in_a_process(first=""):
    return subprocess.run(
        [sys.executable, "-c", PREPARE.format(first)], capture_output=True, text=True, check=False
    )


def test_processes_that_start_together_create_one_database(home):
    with ThreadPoolExecutor(2) as pool:
        assert [done.returncode for done in pool.map(prepare_in_a_process, ["", ""])] == [0, 0]
    assert connect(Settings()).client.get_experiment("0").artifact_location == (
        f"{home.as_uri()}/artifacts/0"
    )
    assert [path.name for path in home.iterdir()] == ["mlflow.db"]


def test_o7_a_database_needs_no_hard_link_and_no_memdb(home):
    done = prepare_in_a_process(
        "import sys\n"
        "def refuse(event, given):\n"
        "    assert event != 'os.link'\n"
        "    assert event != 'sqlite3.connect' or 'vfs=memdb' not in str(given)\n"
        "sys.addaudithook(refuse)"
    )
    assert done.returncode == 0, done.stderr
    assert_whole(home, fill(home))


def test_o6_an_older_database_is_backed_up_and_migrated_once_despite_a_kill_and_a_race(home):
    run_id, file = fill(home), home / "mlflow.db"
    current = revision(file)
    make_older(file)
    older = revision(file)
    killed = prepare_in_a_process("import os; database._mark_as_fit = lambda _: os._exit(9)")
    assert killed.returncode == 9
    assert revision(file) == older != current
    with ThreadPoolExecutor(2) as pool:
        both = list(pool.map(prepare_in_a_process, ["", ""]))
    assert sorted((done.returncode, "Migrating" in done.stderr) for done in both) == [
        (0, False),
        (0, True),
    ]
    (backup,) = home.glob("mlflow.db.*")
    assert (revision(backup), revision(file)) == (older, current)
    assert_whole(home, run_id)


def test_o6_a_newer_database_is_named_and_left_alone(home, mlflow_client):
    execute(home / "mlflow.db", "UPDATE alembic_version SET version_num = 'ffffffffffff'")
    before = contents(home)
    with pytest.raises(SeqbenchError, match=r"newer MLflow.*pip install --upgrade mlflow"):
        connect(Settings())
    assert contents(home) == before


def test_o6_a_users_own_database_is_never_migrated(tmp_path, monkeypatch):
    file = tmp_path / "theirs.db"
    database.create_database(file, tmp_path / "artifacts")
    make_older(file)
    before = file.read_bytes()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{file}")
    with pytest.raises(SeqbenchError, match=r"theirs.db has the schema.*mlflow db upgrade"):
        connect(Settings())
    assert file.read_bytes() == before


def test_a_file_that_is_no_database_is_named(home):
    home.mkdir()
    (home / "mlflow.db").write_text("no database " * 99)
    with pytest.raises(SeqbenchError, match=r"mlflow.db: file is not a database"):
        connect(Settings())


@pytest.mark.parametrize("name", ["elsewhere", "home_2 é", "HOME"])
@pytest.mark.parametrize("carry", [shutil.move, shutil.copytree])
def test_c7_a_moved_or_copied_home_uses_only_its_new_place(home, carry, name):
    run_id, new = fill(home), home.parent / name
    carry(home, new)
    left = contents(home)
    assert_whole(new, run_id)
    tracker = connect(Settings(home=new))
    for experiment in ("0", tracker.experiment_id("shop")):
        tracker.client.log_text(tracker.client.create_run(experiment).info.run_id, "", "file")
    assert (contents(home), home.exists()) == (left, carry is shutil.copytree)
    assert execute(new / "mlflow.db.before-move", "SELECT artifact_uri FROM runs") == [
        (f"{home.as_uri()}/artifacts/{run_id}/artifacts",)
    ]


def test_c7_an_unmarked_home_gets_the_files_that_it_wrote_to_its_old_place(home, tmp_path):
    run_id, new = fill(home), tmp_path / "new"
    new.mkdir()
    shutil.copy(home / "mlflow.db", new)
    execute(new / "mlflow.db", "PRAGMA user_version = 0")
    execute(new / "mlflow.db", "DELETE FROM experiments WHERE experiment_id = 0")
    assert_whole(new, run_id)


def test_c7_a_users_own_places_are_left_alone(home, tmp_path, monkeypatch):
    fill(home)
    theirs = [(tmp_path / "artifacts").as_uri(), f"{home.as_uri()}/artifacts-2"]
    for place in theirs:
        connect(Settings()).client.create_experiment(place[-11:], place)
    moved = connect(Settings(home=shutil.copytree(home, tmp_path / "new"))).client
    assert [moved.get_experiment(id_).artifact_location for id_ in "23"] == theirs

    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{home}/mlflow.db")
    before = contents(home)
    connect(Settings(home=tmp_path / "another"))
    assert contents(home) == before


def test_c7_a_link_to_a_home_is_no_move(home, tmp_path):
    fill(home)
    (tmp_path / "link").symlink_to(home)
    before = contents(home)
    connect(Settings(home=tmp_path / "link"))
    assert contents(home) == before


def test_c7_an_unexpected_schema_is_not_rewritten(home, tmp_path):
    fill(home)
    execute(home / "mlflow.db", "ALTER TABLE model_versions RENAME storage_location TO place")
    with pytest.raises(SeqbenchError, match=r"no column model_versions.storage_location"):
        connect(Settings(home=home.rename(tmp_path / "new")))
