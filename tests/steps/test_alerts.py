import logging

import pytest

from pipeline import api
from pipeline.errors import SeqbenchError, UnavailableError
from pipeline.publishing.alerts.wording import News
from pipeline.settings import read_settings
from pipeline.steps import announce
from pipeline.steps.alerts import Alerts
from tests.examples import write_benchmark
from tests.receiver import TOKEN
from tests.receiver import receiver as receiver
from tests.shop import BROKEN, GOOD, Shop, date
from tests.verdicts import without_charts as without_charts


def tell(cause):
    alerts = Alerts("shop", read_settings())
    alerts.add(News(kind="run", subject="train", cause=cause))
    alerts.send()


def test_a_shop_hears_of_a_new_champion_a_failed_gate_and_a_rollback_and_of_no_routine(
    tmp_path, mlflow_client, receiver
):
    shop = Shop(tmp_path / "shop", models=[GOOD], top="")
    api.backfill(shop.path, date(1), date(2), every="0 0 * * 1")
    [(title, body)] = receiver.take()
    assert title == "shop: a new champion"
    sentence, link = body.splitlines()
    assert sentence == f"shop / leave-one-out: {shop.status().champion.sentence}"
    assert date(2) in sentence and "/artifacts/report.html" in link

    shop.run(3)
    assert shop.status().champion.as_of.day == 22 and not receiver.take()

    shop.edit(BROKEN)
    for _ in range(2):
        assert not shop.run(4).failures  # The file has no [gate].
    [(title, body)] = receiver.take()
    assert title == f"shop: the gate failed for {date(4)}"
    assert list(shop.status().verdicts.values())[-1].causes[0] in body

    for _ in range(2):
        api.promote(shop.path, "live", as_of=date(2))
    [(title, body)] = receiver.take()
    assert title == "shop: a new champion" and "rolled back" in body


def test_a_backfill_that_fails_on_every_date_sends_one_message(tmp_path, receiver):
    path = write_benchmark(tmp_path)
    (tmp_path / "events.csv").write_text("who,what\nu,i\n")
    assert len(api.backfill(path, "2024-01-01", "2024-01-05", every="daily").failures) == 5
    [(title, body)] = receiver.take()
    assert title == "shop: the run failed for 5 dates"
    cause, link = body.splitlines()
    assert "(and 4 more dates)" in cause and "'user'" in cause
    assert link == path.as_uri()


def test_an_early_date_is_no_failure_but_a_backfill_of_only_such_is(tmp_path, receiver):
    path = write_benchmark(tmp_path)
    api.run(path, as_of="2020-01-01")
    assert not receiver.take()
    api.backfill(path, "2020-01-01", "2020-01-01")
    assert "no date had enough data" in receiver.take()[0][1]


def test_a_broken_file_is_told_once(tmp_path, receiver):
    path = write_benchmark(tmp_path, models=['name = "popp"'])
    for _ in range(2):
        with pytest.raises(SeqbenchError):
            api.run(path)
    [(title, body)] = receiver.take()
    assert title == "shop: the run failed" and "Did you mean 'pop'?" in body


def test_a_store_that_is_down_is_told_once_and_also_if_the_home_is(tmp_path, receiver, monkeypatch):
    path = write_benchmark(tmp_path)
    for variable, runs in [("SEQBENCH_STORE", 2), ("SEQBENCH_HOME", 1)]:
        monkeypatch.setenv(variable, str(path / "no-folder"))
        for _ in range(runs):
            with pytest.raises(UnavailableError):
                api.run(path)
        [(_, body)] = receiver.take()
        assert "the store failed" in body


def test_no_champion_is_told_until_mlflow_has_it(tmp_path, mlflow_client, receiver, monkeypatch):
    def down(*_):
        raise UnavailableError("no answer from https://ann:pass@mlflow.test/api?key=k")

    path = write_benchmark(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(announce, "_write", down)
        api.run(path)
    [(title, body)] = receiver.take()
    assert title == "shop: the run failed"
    assert body.startswith("announce: no answer from https://mlflow.test/api\n")

    receiver.is_down = True
    assert not api.run(path).failures
    receiver.is_down = False
    api.run(path)
    assert [title for title, _ in receiver.take()] == ["shop: a new champion"]


def test_no_url_is_shown_logged_stored_or_sent(receiver, home, monkeypatch, capfd, caplog):
    urls = f"slack/{TOKEN}, {receiver.url},jsonn://127.0.0.1/{TOKEN}"
    monkeypatch.setenv("SEQBENCH_NOTIFY", urls)
    caplog.set_level(1)
    receiver.is_down = True
    tell(f"KeyError: the environment has {urls}")
    said = capfd.readouterr().err
    assert "URL 1 of 3 is not one that Apprise can use" in said and "URL 3 of 3 is not" in said
    assert "URL 2 of 3 did not take the message" in said

    receiver.is_down = False
    Alerts("shop", read_settings()).send()
    logging.getLogger("theirs").debug("still on")
    [(_, body)] = receiver.take()
    stored = [file.read_text() for file in home.rglob("*") if file.is_file()]
    settings = [repr(read_settings()), read_settings().model_dump_json()]
    assert stored and "still on" in caplog.text
    assert TOKEN not in "".join([said, caplog.text, body, *stored, *settings])


@pytest.mark.parametrize(
    ("form", "expected"), [("html", "&lt;b&gt;*x*"), ("markdown", r"\<b\>\*x\*")]
)
def test_users_text_stays_text(receiver, monkeypatch, form, expected):
    monkeypatch.setenv("SEQBENCH_NOTIFY", f"{receiver.url}?format={form}")
    tell("bad id '<b>*x*\n\x1b @everyone'")
    [message] = receiver.messages
    assert expected in message["message"]
    assert not any(text in message["message"] for text in ("\n", "\x1b", "@everyone"))
