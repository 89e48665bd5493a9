"""A shop's life under `seqbench up`: a schedule, a backfill, and files that keep coming.

The tests share one server and follow one another, as starting it and each run take a while.
"""

import json
import subprocess
from datetime import UTC, datetime
from types import SimpleNamespace
from urllib.parse import unquote

import httpx
import pytest
from mlflow import MlflowClient

from pipeline.api.backfills import backfill
from tests import shop
from tests.documents import write_files_of
from tests.examples import seqbench, walks, write_benchmark, write_events
from tests.receiver import TOKEN, receiving
from tests.stack.services import LOOPBACK, listening_hosts, model_runs, wait_for
from tests.stack.up import Up

pytestmark = pytest.mark.stack

WATCHER = "seqbench_new_data"
# Events run from 14 November 2023 to 12 January 2024. The schedule ticks each 1 January.
EMPTY, FIRST = "2023-01-01T00:00:00+00:00", "2024-01-01T00:00:00+00:00"
LATEST = datetime(datetime.now(UTC).year, 1, 1, tzinfo=UTC).isoformat()
BENCHMARK = """
description = "Our shop, once a year"
schedule = "yearly"

[[datasets]]
name = "shop"
path = "events"

[[protocols]]
name = "caser"

[[models]]
name = "pop"
"""
# Its events run from 1 to 28 January 2024.
WEEKS = ["2024-01-08", "2024-01-15", "2024-01-22"]
GATED = """
schedule = "0 0 8,15,22 1 *"
wake_on = { name = "returns", uri = "s3://shop/returns" }
gate = {}
datasets = [{ name = "shop", path = "weeks.csv", min_item_events = 1 }]
protocols = [{ name = "leave-one-out" }]
models = [{ name = "turning.py:Turning", label = "live", window = 3 }]
"""
TURNING_MODEL = '''
import math
import time
from pathlib import Path

from pipeline.models.markov import Markov


class Turning(Markov):
    """Good on two weeks of events; on more, it learns nonsense. It waits while told to."""

    def fit(self, events):
        weeks = math.ceil(len(events.items) / (7 * 40))
        while Path(__file__).with_name(f"hold-{weeks}").exists():
            time.sleep(0.5)
        super().fit(events)
        if weeks > 2:
            self.table.values.neg_()
'''
TWO_SPLITS = """
rerun_dates = 0
datasets = [{ name = "shop", path = "feed" }]
protocols = [{ name = "caser" }, { name = "leave-one-out" }]
models = [{ name = "pop" }]
"""
WOKEN = """
wake_on = "orders"
rerun_dates = 0
datasets = [{ name = "shop", path = "weeks.csv", min_item_events = 1 }]
protocols = [{ name = "rolling" }]
recommend = { out = "lists.csv" }
models = [{ name = "flaky.py:Flaky", label = "live" }]
"""
FLAKY_MODEL = """
from pathlib import Path

from pipeline.models.markov import Markov


class Flaky(Markov):
    def fit(self, events):
        if not (tried := Path(__file__).with_name("tried")).exists():
            tried.touch()
            raise RuntimeError("only the first time")
        super().fit(events)
"""


def seconds(text):
    return int(datetime.fromisoformat(f"{text}T00:00:00+00:00").timestamp())


def figures(up):
    """(date, whether superseded, fingerprint, test MAP) of each of the shop's MLflow runs."""
    runs = [(run.data.tags, run.data.metrics) for run in model_runs(up.mlflow, "shop")]
    return {
        (tags["as_of"], tags["superseded"], tags["fingerprint"], metrics["test/map"])
        for tags, metrics in runs
    }


def asset_id(up, name):
    [asset] = [one for one in up.airflow.get("assets", limit=100)["assets"] if one["name"] == name]
    return asset["id"]


def emitted(up, name):
    found = up.airflow.get("assets/events", asset_id=asset_id(up, name), order_by="timestamp")
    return [event["extra"] for event in found["asset_events"]]


@pytest.fixture
def watching(up):
    """Its frequent looks would slow the other tests."""
    up.airflow.patch(f"dags/{WATCHER}", is_paused=False)
    yield
    up.airflow.patch(f"dags/{WATCHER}", is_paused=True)


def wait_for_two_looks(up):
    """The second began after this call, with no run of the shop in its way."""
    before = len(up.airflow.runs(WATCHER))
    wait_for("the watcher", lambda: len(up.airflow.runs(WATCHER)) >= before + 2)
    look = up.airflow.runs(WATCHER)[before]["dag_run_id"]
    assert up.airflow.tasks(WATCHER, look)["find_dates__shop"]["state"] == "success"


@pytest.fixture(scope="module")
def receiver():
    with receiving() as server:
        yield server


@pytest.fixture(scope="module")
def up(tmp_path_factory, receiver):
    server = Up(tmp_path_factory.mktemp("up"), receiver)
    folder = server.benchmarks
    bad_setting = 'name = "caser"\ndim = -1'
    write_benchmark(folder, models=[bad_setting], top="rerun_dates = 0").rename(folder / "bad.toml")
    (folder / "broken.toml").write_text(BENCHMARK.replace('"pop"', '"popp"'))
    (folder / "shop.toml").write_text(BENCHMARK)
    (folder / "events").mkdir()
    write_events(folder / "events/first.csv", walks(items=100, length=60))
    (folder / "gated.toml").write_text(GATED)
    (folder / "turning.py").write_text(TURNING_MODEL)
    write_events(folder / "weeks.csv", shop.events())
    (folder / "feed.toml").write_text(TWO_SPLITS)
    (folder / "woken.toml").write_text(WOKEN)
    (folder / "flaky.py").write_text(FLAKY_MODEL)
    (folder / "dags").mkdir()
    write_files_of("reference/operations.md", folder / "dags")
    deploy = folder / "dags/deploy.py"
    deploy.write_text(deploy.read_text().replace("seqbench/shop/", "seqbench/woken/"))
    try:
        server.start()
        # Stopped, as a new schedule's first run would otherwise have the alias before any backfill.
        [latest] = wait_for(
            "a run", lambda: "gated" in server.airflow.dags() and server.airflow.runs("gated")
        )
        server.airflow.patch(f"dags/gated/dagRuns/{latest['dag_run_id']}", state="failed")
        wait_for("the DAGs", lambda: {"shop", WATCHER} <= server.airflow.dags().keys())
        assert not server.airflow.dags()[WATCHER]["is_paused"]
        server.airflow.patch(f"dags/{WATCHER}", is_paused=True)
        yield server
    finally:
        server.kill()


def test_servers_listen_on_loopback_and_ask_for_the_login(up):
    assert listening_hosts(up.process) == {LOOPBACK}
    assert httpx.get(f"{up.airflow.url}/api/v2/dags", trust_env=False).status_code == 401
    assert (up.home / "airflow/passwords.json").stat().st_mode & 0o077 == 0
    assert not [log for log in up.home.rglob("*.log") if up.password in log.read_text()]
    assert up.airflow.get("pools/gpu")["slots"] == 3


def test_a_second_up_on_the_same_home_is_refused(up):
    second = subprocess.run(up.command, env=up.environment, capture_output=True, text=True)
    assert second.returncode == 1
    assert "already running" in second.stderr


def test_files_are_dags_and_a_broken_one_is_an_import_error(up):
    dags = up.airflow.dags()
    assert dags["quickstart"]["is_paused"]
    assert not dags["shop"]["is_paused"]
    assert dags["shop"]["description"] == "Our shop, once a year"
    assert up.airflow.get("dags/shop/details")["params"].keys() == {"as_of", "force"}
    assert dags["broken"]["description"].startswith("Broken: unknown model 'popp'")
    assert "shop.toml" in up.airflow.get("dags/shop/details")["doc_md"]
    named = {task["operator_name"] for task in up.airflow.get("dags/shop/tasks")["tasks"]}
    assert {"fetch", "train", "announce"} <= named and "RunStep" not in named
    typed = {"logical_date": None, "conf": {"as_of": "14/11/2011"}}
    assert "year first" in up.airflow.http.post("/api/v2/dags/shop/dagRuns", json=typed).text
    wait_for(
        "all parts",
        lambda: all(
            one["status"] == "healthy" for one in up.airflow.get("monitor/health").values()
        ),
    )
    [error] = wait_for("the error", lambda: up.airflow.get("importErrors")["import_errors"])
    assert "broken.toml: unknown model 'popp'. Did you mean 'pop'?" in error["stack_trace"]
    [(_, body)] = wait_for("the message", lambda: up.receiver.about("seqbench_lookout"))
    assert body.startswith("broken.toml: unknown model 'popp'.")
    # Its looks would slow the tests that follow.
    up.airflow.patch("dags/seqbench_lookout", is_paused=True)


def test_a_bad_setting_fails_the_run_before_any_work_and_is_not_retried(up):
    run_id = up.airflow.trigger("bad")
    [run] = up.airflow.finished_runs("bad", 1)
    tried = {name: task["try_number"] for name, task in up.airflow.tasks("bad", run_id).items()}
    assert run["state"] == "failed"
    assert (tried["check_settings"], tried["fetch__shop"]) == (1, 0)
    [(title, body)] = up.receiver.about("bad")
    cause, link = body.splitlines()
    assert title == "bad: the run failed" and "dim" in cause
    assert run["note"].startswith("Failed: check_settings: ") and "dim" in run["note"]
    assert unquote(link) == f"{up.airflow.url}/dags/bad/runs/{run_id}"


def test_scheduled_and_backfilled_runs_use_their_own_dates_as_the_cli_does(up, mlflow_client):
    up.airflow.finished_runs("shop", 1)
    # A date left in the form must not stand in for the backfill's own.
    period = {"from_date": EMPTY, "to_date": FIRST, "dag_run_conf": {"as_of": "2025-01-01"}}
    up.airflow.post("backfills", dag_id="shop", max_active_runs=1, **period)
    here = backfill(up.benchmarks / "shop.toml", EMPTY, FIRST)
    runs = {run["logical_date"][:4]: run for run in up.airflow.finished_runs("shop", 3)}

    assert {year: (run["run_type"], run["state"]) for year, run in runs.items()} == {
        "2023": ("backfill", "success"),
        "2024": ("backfill", "success"),
        LATEST[:4]: ("scheduled", "success"),
    }
    assert "there are no events before 2023-01-01" in runs["2023"]["note"]
    assert up.airflow.tasks("shop", runs["2023"]["dag_run_id"])["split__shop__caser"]["state"] == (
        "skipped"
    )
    [result] = here.runs[datetime.fromisoformat(FIRST)].results
    assert (FIRST, "false", result.fingerprint, result.metrics["test"]["map"]) in figures(up)
    assert f"that of pop, {result.metrics['test']['map']:.4f}" in runs["2024"]["note"]
    [published] = [one for one in model_runs(up.mlflow, "shop") if one.data.tags["as_of"] == FIRST]
    report = f"/runs/{published.data.tags['mlflow.parentRunId']}/artifacts/report.html"
    assert (
        f"[Report]({up.mlflow}/#/experiments/{published.info.experiment_id}{report}"
        in runs["2024"]["note"]
    )
    task = f"{up.airflow.url}/dags/shop/runs/{runs['2024']['dag_run_id']}/tasks/announce"
    assert task in unquote(published.data.tags["mlflow.note.content"])
    assert sorted(date for date, *_ in figures(up)) == [FIRST, LATEST]
    assert len({fingerprint for _, _, fingerprint, _ in figures(up)}) == 2


def test_later_events_and_a_second_delivery_rerun_nothing(up, watching):
    events = up.benchmarks / "events"
    write_events(events / "a-later.csv", [("u1", "i1", seconds(LATEST[:10]) + 1)])
    (events / "again.csv").write_bytes((events / "first.csv").read_bytes())
    wait_for_two_looks(up)
    assert len(up.airflow.runs("shop")) == 3


def test_late_files_rerun_exactly_their_dates_and_the_note_says_why(up, request):
    before, earlier_runs = figures(up), len(up.airflow.runs("shop"))
    for number in range(3):
        rows = [(f"u{number}", f"i{item}", seconds("2024-06-01") + item) for item in range(5)]
        write_events(up.benchmarks / f"events/late-{number}.csv", rows)
    request.getfixturevalue("watching")
    up.airflow.finished_runs("shop", earlier_runs + 1)
    wait_for_two_looks(up)

    [rerun] = up.airflow.runs("shop")[earlier_runs:]
    assert (rerun["conf"]["as_of"], rerun["state"]) == (LATEST, "success")
    assert "15 events came late, from 2024-06-01. New: " in rerun["note"]
    assert "late-0.csv" in rerun["note"] and "The champion is pop" in rerun["note"]
    marked = {(date, str(date == LATEST).lower(), *rest) for date, _, *rest in before}
    [new] = figures(up) - marked
    assert marked < figures(up)
    assert new[:2] == (LATEST, "false")
    splits = (up.home / "store/split").glob("*/manifest.json")
    assert max(json.loads(one.read_text())["info"]["before"]["events"] for one in splits) == 2415


def test_c9_clearing_tasks_of_a_replaced_run_makes_no_older_data_current(up):
    before, first = figures(up), up.airflow.runs("shop")[0]
    assert first["run_type"] == "scheduled"
    assert [date for date, superseded, *_ in before if superseded == "true"] == [LATEST]
    for task_ids, downstream in [
        (["summarise"], True),
        # Today's files then stand at the head of a run whose other steps are of the old ones.
        (["fetch__shop"], False),
        (["split__shop__caser"], True),
    ]:
        tasks = up.airflow.clear("shop", first["dag_run_id"], *task_ids, downstream=downstream)
        assert tasks[task_ids[0]]["try_number"] == 2
        assert {task["state"] for task in tasks.values()} == {"success"}
        assert figures(up) == before
    assert tasks["record"]["try_number"] == 2


@pytest.fixture(scope="module")
def mended(up):
    """A run with a note, for a date before all events, that a bad file has failed."""
    folder, prepare = up.benchmarks / "feed", "prepare__shop"
    folder.mkdir()
    write_events(folder / "good.csv", walks())
    (folder / "bad.csv").write_text("who,what\nu1,i1\n")
    run_id = up.airflow.trigger("feed", note="Asked for by Ann.", as_of=EMPTY)
    up.airflow.finished_runs("feed", 1)
    (folder / "bad.csv").unlink()
    alone = up.airflow.clear("feed", run_id, prepare)[prepare]
    log = up.airflow.log("feed", run_id, prepare)
    tasks = up.airflow.clear("feed", run_id, "fetch__shop", downstream=True)
    [run] = up.airflow.runs("feed")
    return SimpleNamespace(alone=alone, log=log, tasks=tasks, run=run)


def test_o12_a_task_that_reads_a_copy_of_a_deleted_file_says_what_to_clear(mended):
    assert (mended.alone["state"], mended.alone["try_number"]) == ("failed", 2)
    assert "as fetch__shop copied them" in mended.log
    assert "clear that task with all that is downstream of it" in mended.log
    assert (mended.tasks["prepare__shop"]["state"], mended.run["state"]) == ("success", "success")


def test_o13_a_users_note_survives_two_skips(mended):
    splits = [task for name, task in mended.tasks.items() if name.startswith("split")]
    assert [task["state"] for task in splits] == ["skipped", "skipped"]
    assert mended.run["note"].endswith("\n\nAsked for by Ann.")
    assert "Too little data" in mended.run["note"] and "Failed" not in mended.run["note"]


def test_o11_a_backfill_side_by_side_and_through_a_restart_gives_the_verdicts_of_one_in_order(up):
    holds = [up.benchmarks / f"hold-{weeks}" for weeks in (1, 2)]
    for hold in holds:
        hold.touch()
    period = {"from_date": f"{WEEKS[0]}T00:00:00Z", "to_date": f"{WEEKS[-1]}T00:00:00Z"}
    up.airflow.post("backfills", dag_id="gated", **period)
    runs = {run["logical_date"][:10]: run["dag_run_id"] for run in up.airflow.runs("gated")}

    def last_date_can_go_no_further():
        states = {task["state"] for task in up.airflow.tasks("gated", runs[WEEKS[-1]]).values()}
        return "up_for_reschedule" in states or states <= {"success", "failed"}

    wait_for("the last date to overtake the others", last_date_can_go_no_further)
    # The first date ends while it is the best so far, so it could take the alias.
    holds[0].unlink()
    first = f"dags/gated/dagRuns/{runs[WEEKS[0]]}"
    wait_for("the first date", lambda: up.airflow.get(first)["state"] != "running")
    assert up.interrupt() == (0, [])  # While the second date trains, and the third waits for it.
    holds[1].unlink()
    up.start()
    up.airflow.finished_runs("gated", 4)

    gates = [up.airflow.tasks("gated", runs[week])["gate"]["state"] for week in WEEKS]
    assert gates == ["success", "success", "failed"]
    assert f"its weights of {WEEKS[1]}" in up.airflow.log("gated", runs[WEEKS[-1]], "gate")
    assert "passed: live: ndcg_at_10 is" in up.airflow.log("gated", runs[WEEKS[1]], "gate")
    note = up.airflow.get(f"dags/gated/dagRuns/{runs[WEEKS[-1]]}")["note"]
    assert "Verdict: failed. A model is at fault. live: ndcg_at_10 is" in note.splitlines()[0]
    registry, name = MlflowClient(up.mlflow, up.mlflow), "gated.shop.leave-one-out"
    [only] = registry.search_model_versions(f"name = '{name}'")
    assert only.tags["as_of"][:10] == WEEKS[1]
    assert registry.get_model_version_by_alias(name, "champion").version == only.version
    [event] = emitted(up, "seqbench/gated/champion")
    assert event["champions"][0]["as_of"][:10] == WEEKS[1]
    [(title, _)] = wait_for("the message", lambda: up.receiver.about("gated"))
    assert title == f"gated: the gate failed for {WEEKS[-1]}; a new champion"


def test_o13_reruns_start_oldest_first_and_their_failures_show_today(up, watching):
    began, earlier_runs = datetime.now(UTC).isoformat(), len(up.airflow.runs("gated"))
    (up.benchmarks / "gated.toml").write_text(GATED.replace("window = 3", "window = -1"))
    late = [("u0", "i-late", seconds("2024-01-03") - 1)]
    write_events(up.benchmarks / "weeks.csv", shop.events() + late)
    reruns = up.airflow.finished_runs("gated", earlier_runs + len(WEEKS))[earlier_runs:]

    reruns.sort(key=lambda run: datetime.fromisoformat(run["start_date"]))
    assert [(run["conf"]["as_of"][:10], run["state"]) for run in reruns] == [
        (week, "failed") for week in WEEKS
    ]
    dashboard = up.airflow.get("/ui/dashboard/historical_metrics_data", start_date=began)
    assert dashboard["dag_run_states"]["failed"] == len(WEEKS)
    _, (title, _) = up.receiver.about("gated")
    assert title == "gated: the run failed for 3 dates"


def test_an_asset_wakes_a_run_whose_champion_starts_a_users_dag_and_one_message(up):
    champion = "seqbench/woken/champion"
    wait_for("the user's DAG", lambda: {"deploy", "woken"} <= up.airflow.dags().keys())
    up.airflow.post("assets/events", asset_id=asset_id(up, "orders"))
    [run] = up.airflow.finished_runs("woken", 1)
    assert (run["run_type"], run["state"]) == ("asset_triggered", "success")
    [deployed] = up.airflow.finished_runs("deploy", 1)
    log = up.airflow.log("deploy", deployed["dag_run_id"], "ship")
    assert "Deploying models:/woken.shop.rolling@champion: first" in log
    [verdict] = emitted(up, "seqbench/woken/verdict")
    assert [one["state"] for one in verdict["verdicts"]] == ["passed"]
    assert (up.benchmarks / "lists.csv").read_text().count("\n") == 1 + 40 * 10

    tasks = up.airflow.clear("woken", run["dag_run_id"], "announce", downstream=True)
    again = {name.partition("__")[0] for name, task in tasks.items() if task["try_number"] == 2}
    assert again == {"fit", "announce", "recommend", "all_succeeded", "tell_verdict"}
    [(title, body)] = up.receiver.about("woken")
    assert title == "woken: a new champion"
    assert "The champion is live" in body and up.mlflow in body
    assert len(emitted(up, champion)) == 1


def test_a_champion_that_changes_outside_airflow_reaches_the_users_dag_too(up):
    path = up.benchmarks / "woken.toml"
    path.write_text(WOKEN.replace('"flaky.py:Flaky"', '"pop"'))
    assert seqbench("run", path, env=up.environment).returncode == 0
    up.airflow.patch("dags/seqbench_lookout", is_paused=False)
    _, deployed = up.airflow.finished_runs("deploy", 2)
    assert "@champion: model" in up.airflow.log("deploy", deployed["dag_run_id"], "ship")
    assert len(up.receiver.about("woken")) == len(emitted(up, "seqbench/woken/champion")) == 2

    assert len(up.receiver.about("seqbench_lookout")) == 1
    files = [file for file in up.folder.rglob("*") if file.is_file()]
    assert not [file for file in files if TOKEN.encode() in file.read_bytes()]
