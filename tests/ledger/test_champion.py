import shutil

import pytest
from typer.testing import CliRunner

from pipeline import api
from pipeline.cli import app
from pipeline.errors import SeqbenchError
from tests.examples import START, write_benchmark
from tests.shop import BROKEN, GOOD, NAME, POP, Shop, before, date, events
from tests.verdicts import LAST_EVENT, MARKOV
from tests.verdicts import without_charts as without_charts

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("mlflow_client")]


def test_an_older_date_never_takes_the_alias(tmp_path):
    shop, holders = Shop(tmp_path), []
    for week in (1, 3, 2, None, 3):
        assert shop.gate(week) is None
        holders.append(shop.champion()[1])
    assert holders == [date(1), date(3), date(3), "", ""]
    assert len(shop.client.search_model_versions(f"name = '{NAME}'")) == 3


def test_it_is_chosen_on_validation(tmp_path):
    # Users walk on in the validation part, then most take the item that the others began with.
    rows = []
    for user in range(60):
        walk = [f"i{(user + step) % 60}" for step in range(8)]
        items = ["hit", *walk, f"rare{user}"] if user % 3 == 0 else [*walk, "hit"]
        rows += [(f"u{user}", item, START + step) for step, item in enumerate(items)]
    results = api.run(write_benchmark(tmp_path, rows, protocol=LAST_EVENT, models=[POP, MARKOV]))
    assert results.leaderboards[0].rows[0].model == "pop"
    assert results.verdicts[0].champion.model == "markov"


def test_c2_a_narrowed_run_takes_no_alias_from_a_holder(tmp_path):
    shop = Shop(tmp_path, top="")
    shop.run()
    holder = shop.holder().info.run_id
    shop.edit(GOOD + "\nfade = 0.5", POP)
    for narrowing in ({"models": "live"}, {"seeds": 1}, {"datasets": "shop"}):
        shop.run(**narrowing)
        assert shop.holder().info.run_id == holder
    shop.edit(GOOD, POP)
    shop.run()
    assert (shop.holder().info.run_id, shop.holder().data.tags["superseded"]) == (holder, "false")
    assert shop.current() == [("live", ""), ("pop", "")]
    shop.assert_agreement()


def test_a_first_narrowed_run_stands_in_until_any_whole_one(tmp_path):
    shop = Shop(tmp_path)
    shop.run(3, models="pop")
    shop.run(2, models="live")
    assert shop.champion() == ("pop", date(3), "pop")
    shop.run(1)
    assert shop.champion() == ("live", date(1), "markov")


@pytest.mark.parametrize("week", [None, 1, 2, 4], ids=["no date", "earlier", "same", "later"])
@pytest.mark.parametrize("models", [[POP], [GOOD, POP]], ids=["only pop", "the same entries"])
def test_c3_a_scratch_file_of_the_same_name_takes_nothing(tmp_path, week, models):
    shop = Shop(tmp_path / "real")
    shop.run(2)
    shop.run(3)
    scratch = Shop(tmp_path / "scratch", events(weeks=1, seed=1, who="t"), models, top="")
    results = scratch.run(week)
    assert shop.champion() == ("live", date(3), "markov")
    assert not results.failures and "other data" in results.verdicts[0].verdict.causes[0]
    shop.assert_agreement()
    assert shop.gate(4) is None
    assert shop.champion()[1] == date(4)
    assert ("live", date(3)) in shop.current()


def test_c3_neither_do_its_last_day_its_data_with_other_entries_or_no_data(tmp_path):
    shop = Shop(tmp_path / "real", top="")
    shop.run(4)
    last_days = [row for row in shop.rows if row not in before(4 - 3 / 7, shop.rows)]
    for rows, models in [(last_days, [GOOD]), (shop.rows, [POP]), (shop.rows[:1], [GOOD])]:
        for week in (None, 4):
            Shop(tmp_path / "scratch", rows, models, top="").run(week)
            assert shop.champion() == ("live", date(4), "markov")


def test_other_data_takes_the_alias_by_promotion_and_then_keeps_it(tmp_path):
    shop = Shop(tmp_path)
    shop.run(4)
    shop.deliver(events(seed=1, who="t"))
    assert "other data: it lacks 100% of the latest events" in shop.gate(2)
    assert shop.champion()[1] == date(4)
    api.promote(shop.path, "live")
    assert shop.champion()[1] == date(2)
    assert shop.gate(3) is None
    assert shop.champion()[1] == date(3)
    shop.assert_agreement()


def test_an_export_that_drops_its_oldest_events_is_the_same_data(tmp_path):
    shop = Shop(tmp_path)
    shop.run(3)
    shop.deliver([row for row in shop.rows if row not in before(2, shop.rows)])
    assert shop.gate(4) is None
    assert shop.champion()[1] == date(4)


@pytest.mark.parametrize("left", [[], before(2, events())], ids=["too little", "nothing new"])
def test_c6_a_withdrawn_date_gives_the_alias_back(tmp_path, left):
    shop = Shop(tmp_path)
    shop.run(2)
    shop.run(3)
    shop.deliver(left or shop.rows[:1])
    shop.run(3)
    assert shop.champion() == ("live", date(2), "markov")
    shop.assert_agreement()
    shop.deliver(events())
    shop.run(3)
    assert shop.champion() == ("live", date(3), "markov")


def test_c6_a_removed_entry_is_not_current_on_any_date(tmp_path):
    shop = Shop(tmp_path)
    shop.run(1)
    shop.run(2)
    shop.edit(POP)
    shop.run(2)
    assert shop.current() == [("pop", date(1)), ("pop", date(2))]
    assert shop.champion() == ("pop", date(2), "pop")
    shop.assert_agreement()
    api.clean(days=0)
    shop.edit(GOOD, POP)
    shop.run(1)
    assert (len(shop.current()), shop.champion()) == (4, ("live", date(2), "markov"))
    shop.assert_agreement()


def test_the_alias_outlasts_the_removal_of_every_entry_that_works(tmp_path):
    shop = Shop(tmp_path)
    shop.run(1)
    shop.edit('name = "fmc"\nlearning_rate = 1e30')
    assert shop.run(2).failures
    assert shop.champion() == ("live", date(1), "markov")


@pytest.mark.parametrize("loss", ["registered model", "artifacts", "weights", "run", "home"])
def test_c7_after_a_loss_the_next_run_leaves_a_champion_that_loads(
    tmp_path, home, monkeypatch, loss
):
    shop = Shop(tmp_path / "shop")
    shop.run(1)
    shop.run(2)
    if loss == "registered model":
        shop.client.delete_registered_model(NAME)
    elif loss == "artifacts":
        shutil.rmtree(home / "artifacts")
    elif loss == "weights":
        for file in home.glob("artifacts/**/weights.safetensors"):
            file.unlink()
    elif loss == "run":
        shop.client.delete_run(shop.holder().info.run_id)
    else:
        monkeypatch.setenv("SEQBENCH_HOME", str(home.rename(tmp_path / "moved")))
    assert shop.gate(2) is None
    assert shop.recommend("i3") == "i4"
    assert home.exists() == (loss != "home")
    shop.assert_agreement()


def test_a_rollback_holds_until_the_next_promotion(tmp_path):
    shop = Shop(tmp_path)
    shop.run(1)
    shop.run(2)
    api.promote(shop.path, "live", as_of=date(1))
    shop.run(3)
    assert shop.champion() == ("live", date(1), "markov")
    assert "rolled back" in shop.status().champion.reason
    shop.assert_agreement()
    api.promote(shop.path, "pop")
    shop.run(3)
    assert shop.champion() == ("pop", date(3), "pop")
    shop.run(4)
    assert shop.champion() == ("live", date(4), "markov")


def test_a_promotion_that_cannot_be_made_says_why_and_changes_nothing(tmp_path):
    shop = Shop(tmp_path)
    with pytest.raises(SeqbenchError, match="has not run yet"):
        api.promote(shop.path, "live")
    shop.run(1)
    shop.edit('name = "fmc"\nlabel = "live"\nlearning_rate = 1e30', POP)
    shop.run(2)
    for model, as_of, message in [
        ("lvie", None, "Did you mean 'live'"),
        ("live", None, "has no model to promote: .*NaN"),
        ("live", date(3), f"{date(3)} has no current result of live; these have: {date(1)}"),
    ]:
        with pytest.raises(SeqbenchError, match=message):
            api.promote(shop.path, model, as_of=as_of)
    assert shop.champion() == ("live", date(1), "markov")


def test_a_backfill_registers_only_its_final_holder(tmp_path):
    shop = Shop(tmp_path)
    api.backfill(shop.path, date(1), date(3), every="0 0 * * 1")
    [version] = shop.client.search_model_versions(f"name = '{NAME}'")
    assert version.tags["as_of"][:10] == date(3)
    shop.assert_agreement()


def test_another_store_takes_nothing_on_a_shared_server(tmp_path, home, monkeypatch):
    shop = Shop(tmp_path / "ours")
    shop.run(2)
    with monkeypatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", shop.uri)
        patch.setenv("SEQBENCH_HOME", str(tmp_path / "laptop"))
        failures = Shop(tmp_path / "theirs", models=[POP]).run(3).failures
    assert "this store has never seen" in failures["announce"]
    assert shop.champion() == ("live", date(2), "markov")
    assert ("live", date(2)) in shop.current()
    assert len(shop.runs("benchmark")) == 2


def test_the_commands_say_who_holds_the_alias_and_why(tmp_path):
    def printed(*words):
        return CliRunner().invoke(app, [words[0], str(shop.path), *words[1:]]).stdout

    shop = Shop(tmp_path)
    assert "has not run yet" in printed("status")
    shop.run(1)
    shop.edit(BROKEN, POP)
    shop.run(2)
    status = printed("status")
    assert f"{date(1)}  passed" in status and f"{date(2)}  failed" in status
    assert f"live of {date(1)}." in status and f"the live of {date(2)} did not pass" in status
    assert f"live of {date(2)}. It was promoted by hand" in printed("promote", "--model", "live")
