import socket

import pytest

from pipeline import api
from pipeline.errors import SeqbenchError
from pipeline.steps import runner
from tests.shop import BROKEN, GOOD, POP, Shop, before, date, events
from tests.verdicts import without_charts as without_charts

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("mlflow_client")]


def test_seeds_add_up_until_the_model_changes_or_the_whole_file_runs(tmp_path):
    def current(model, seeds):
        shop.edit(model)
        shop.run(seeds=seeds)
        return sorted(int(run.data.tags["seed"]) for run in shop.runs())

    shop = Shop(tmp_path, top="")
    assert [current(GOOD, [0]), current(GOOD, [1]), current(GOOD, [0])] == [[0], [0, 1], [0, 1]]
    assert [current(BROKEN, [2]), current(BROKEN, [1]), current(BROKEN, None)] == [[2], [1, 2], [0]]
    shop.assert_agreement()


@pytest.mark.parametrize("days", [0, 1], ids=["no events", "no queries"])
def test_a_date_left_with_too_little_data_has_no_result_until_it_is_back(tmp_path, days):
    shop = Shop(tmp_path, models=[POP])
    shop.run(1)
    shop.run(3)
    shop.deliver([row for row in shop.rows if row not in before(1 - days / 7, shop.rows)])
    assert shop.run(1, models="pop").walk.starved and api.audit(shop.path, as_of=date(0)).failures
    assert len(shop.current()) == 2
    assert shop.run(1).walk.starved and shop.run(0).walk.starved
    assert shop.current() == [("pop", date(3))]
    assert shop.states() == ["skipped", "withdrawn", "passed"]
    shop.assert_agreement()
    shop.deliver(events())
    shop.run(1)
    assert len(shop.current()) == len(shop.runs(current=False)) == 2


def test_files_that_are_missing_or_bad_withdraw_nothing(tmp_path):
    shop = Shop(tmp_path)
    shop.run(1)
    (tmp_path / "events.csv").write_text("user,item,time\nu,i,-\n")
    assert shop.run(1).failures
    (tmp_path / "events.csv").unlink()
    assert shop.run(1).failures
    assert len(shop.current()) == 2
    assert (shop.champion()[1], shop.states()) == (date(1), ["failed"])
    shop.assert_agreement()


def test_with_mlflow_down_the_ledger_goes_on_and_the_next_run_catches_up(tmp_path, monkeypatch):
    shop = Shop(tmp_path)
    shop.run(1)
    with socket.socket() as refusing, monkeypatch.context() as patch:
        refusing.bind(("127.0.0.1", 0))
        patch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{refusing.getsockname()[1]}")
        patch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        assert list(shop.run(2).failures) == ["announce"]
    assert not shop.status().is_announced
    shop.run(1)
    assert shop.champion()[1] == date(2)
    shop.assert_agreement()


def test_c9_no_step_of_an_old_run_makes_its_data_current_again(tmp_path):
    shop = Shop(tmp_path)
    old = shop.run(2)
    shop.deliver([*shop.rows, ("u0", "late", shop.rows[3][2] + 5)])
    fingerprint = shop.run(2).results[0].fingerprint
    closing = list(old.steps)[list(old.steps).index("record") :]
    for cleared in old.steps:
        done = old.walk.model_copy(deep=True)
        for step_id in dict.fromkeys([cleared, *closing]):
            runner.execute(old.job, old.steps, step_id, done)
        assert {run.data.tags["fingerprint"] for run in shop.runs()} == {fingerprint}
    assert shop.holder().data.tags["fingerprint"] == fingerprint
    shop.assert_agreement()


def test_a_step_refuses_inputs_from_different_data(tmp_path):
    shop = Shop(tmp_path, models=[GOOD])
    old = shop.run(2)
    shop.deliver([*shop.rows, ("u0", "late", shop.rows[3][2] + 5)])
    for step_id in old.steps.lineage(*old.steps.ids("split")):
        runner.execute(old.job, old.steps, step_id, old.walk)
    with pytest.raises(SeqbenchError, match="made from different data"):
        runner.execute(old.job, old.steps, *old.steps.ids("rank"), old.walk)


def test_v7_damaged_weights_and_tables_are_made_again(tmp_path):
    shop = Shop(tmp_path, models=[GOOD])
    first = shop.run(out=tmp_path / "first")
    [summary], [trained] = first.outputs("summarise"), first.outputs("train")
    home = tmp_path / "home/store"
    [weights] = home.glob(f"{trained.ref}/*/validation.safetensors")
    half = weights.read_bytes()[: weights.stat().st_size // 2]
    weights.write_bytes(half.ljust(weights.stat().st_size, b"\0"))
    [table] = home.glob(f"{summary.ref}/*/results.csv")
    table.write_bytes(table.read_bytes()[:200])
    assert shop.gate(out=tmp_path / "second") is None
    tables = [(tmp_path / out / "results.csv").read_text() for out in ("first", "second")]
    assert tables[0].count("\n") == tables[1].count("\n")

    shop.top = 'metrics = ["ndcg_at_50"]'
    shop.edit(GOOD)
    figures = [one.leaderboards[0].rows[0].figures["ndcg_at_10"] for one in (first, shop.run())]
    assert figures[0] == figures[1]
    assert shop.recommend("i3") == "i4"


def test_v7_a_damaged_record_is_named_with_a_way_on(tmp_path, home):
    shop = Shop(tmp_path)
    shop.run(1)
    [record] = [*home.glob("store/ledger/*/*"), *home.glob("store/history/*/*")]
    record.write_bytes(record.read_bytes()[:300])
    with pytest.raises(SeqbenchError, match=f"{record.name} is damaged.* delete it"):
        shop.run(1, force=True)
    assert date(1).replace("-", "") in record.name
    record.unlink()
    assert shop.gate(1) is None
    shop.assert_agreement()
