"""What MLflow's pages are given to show. test_browser.py looks at the pages themselves."""

from pathlib import Path

import pytest

from pipeline import api
from pipeline.publishing.tracking.tags import DESCRIPTION
from tests.shop import BROKEN, GOOD, POP, Shop, date
from tests.verdicts import without_charts as without_charts

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("mlflow_client")]


def entries(shop):
    return {run.data.tags["model"]: run for run in shop.runs("entry", current=False)}


def line(shop, model):
    points = shop.client.get_metric_history(entries(shop)[model].info.run_id, "test/ndcg_at_10")
    return {point.timestamp / 1000: point.value for point in points}


def ledger_line(shop, model):
    return {day.timestamp(): one.test[model] for day, one in shop.status().figures.items()}


def report_of(run):
    return Path(run.info.artifact_uri.removeprefix("file://"), "report.html").read_text()


def test_an_entry_has_one_row_whose_line_follows_the_ledger_through_edits_and_late_data(tmp_path):
    shop = Shop(tmp_path, top="seeds = [0, 1]")
    shop.run(3)
    first = entries(shop)["live"].info.run_id
    [board] = shop.run(2).leaderboards
    assert line(shop, "live") == ledger_line(shop, "live") and len(line(shop, "live")) == 2
    assert shop.status().figures[min(shop.status().figures)].margins == {
        row.model: row.figures[board.metric].margin for row in board.rows
    }
    row = entries(shop)["live"]
    assert (row.info.run_id, row.data.tags["date"]) == (first, date(3))
    assert (row.data.tags["rank"], row.data.tags["standing"]) == ("001", "champion, best")
    seeds = [run for run in shop.runs() if run.info.run_name.startswith("live")]
    assert sum(run.info.run_id in row.data.tags[DESCRIPTION] for run in seeds) == 2

    original = shop.rows
    strayed = [
        (user, "i0" if n == 13 else item, time) for n, (user, item, time) in enumerate(original)
    ]
    for rows in (strayed, original):
        shop.deliver(rows)
        shop.run(2)
        assert line(shop, "live") == ledger_line(shop, "live")
        assert (min(line(shop, "live").values()) < 1) == (rows is strayed)
    shop.edit(GOOD)
    shop.run(3)
    assert len(shop.runs("entry", current=False)) == 1


def test_a_replaced_run_and_report_lead_on_and_keep_what_a_person_wrote(tmp_path):
    shop = Shop(tmp_path)
    shop.run(2)
    [old], holder = shop.runs("benchmark"), shop.holder()
    page = report_of(old)
    shop.client.set_tag(holder.info.run_id, DESCRIPTION, "Ann likes it.")

    shop.edit(BROKEN, POP)
    cause = shop.gate(2).partition(": ")[2]
    [new], old, holder = shop.runs("benchmark"), shop.client.get_run(old.info.run_id), shop.holder()
    [heir] = [run for run in shop.runs() if run.data.tags["model"] == "live"]
    assert new.info.status == "FAILED" and cause[:40] in new.data.tags[DESCRIPTION]
    assert (
        entries(shop)["live"].data.tags["standing"].startswith("failed the gate, champion earlier")
    )
    assert old.info.run_name.endswith("(replaced)") and new.info.run_id in report_of(old)
    assert holder.data.tags[DESCRIPTION].startswith("**Replaced.**")
    assert heir.info.run_id in holder.data.tags[DESCRIPTION]

    shop.client.update_run(holder.info.run_id, name="Ann's")
    shop.edit(GOOD, POP)
    shop.run(2)
    assert shop.holder().info.run_name == "Ann's"
    [again] = shop.runs("benchmark")
    assert (again.info.run_id, again.info.run_name) == (old.info.run_id, f"shop / {date(2)}")
    assert "Replaced" not in report_of(again) + page + again.data.tags[DESCRIPTION]
    assert shop.holder().data.tags[DESCRIPTION] == "Ann likes it."


def test_the_champions_example_runs_and_a_former_one_says_that_it_is(tmp_path, monkeypatch):
    shop = Shop(tmp_path)
    shop.run(2)
    shop.run(3)
    former, current = (shop.client.get_model_version(shop.name, number) for number in "12")
    assert former.description.startswith("This is no longer the champion: version 2")
    assert current.description.startswith(shop.status().champion.sentence)

    import mlflow

    load, predict = (
        one.strip() for one in current.description.splitlines() if one.startswith("    ")
    )
    monkeypatch.setenv("MLFLOW_TRACKING_URI", shop.uri)
    exec(load, names := {"mlflow": mlflow})
    assert len(eval(predict, names)["items"][0]) == 5
    assert names["model"].metadata.get_output_schema().input_names() == ["user", "items"]


def test_ui_names_a_benchmark_that_mlflow_lacks_and_only_opens_a_served_one(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.setenv("SEQBENCH_MLFLOW_URL", "http://127.0.0.1:1")
    monkeypatch.setattr("webbrowser.open", (opened := []).append)
    [announced] = Shop(tmp_path).run().outputs("announce")
    with pytest.raises(Exception, match="Did you mean 'shop'"):
        api.ui("shops.toml")
    api.ui()
    assert opened == [announced.info["runs_url"]]
