from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from pipeline.publishing.alerts import outbox as module
from pipeline.publishing.alerts.outbox import Outbox
from pipeline.publishing.alerts.wording import News, compose
from pipeline.publishing.announced import Alias, Announced
from pipeline.store.objects import Objects

HELD = Alias(
    dataset="d",
    protocol="p",
    uri="models:/shop.d.p@champion",
    model="live",
    plugin="markov",
    as_of="2024-01-08T00:00:00Z",
    identity="a",
    stock=None,
    by_hand=False,
    reason="The champion is live.",
)
LATER = {"identity": "b", "as_of": datetime(2024, 1, 15, tzinfo=UTC)}


def failure(cause="no space", date="2024-01-08", subject="train"):
    return News(kind="run", subject=subject, cause=cause, date=date)


@pytest.fixture
def outbox(tmp_path):
    return Outbox(Objects(str(tmp_path)), "shop")


@pytest.fixture
def wait(monkeypatch):
    def wait(**time):
        class Later(datetime):
            @classmethod
            def now(cls, zone):
                return datetime.now(zone) + timedelta(**time)

        monkeypatch.setattr(module, "datetime", Later)

    return wait


def post(outbox, *failures, is_taken=True):
    sent = []
    outbox.add(failures)
    outbox.flush(lambda message: sent.append(message.body) or is_taken)
    return sent


def test_of_many_senders_at_once_one_sends(outbox):
    with ThreadPoolExecutor(8) as pool:
        sent = list(pool.map(lambda _: post(outbox, failure()), range(16)))
    assert [body for bodies in sent for body in bodies] == ["2024-01-08, train: no space"]


def test_a_failure_is_news_once_but_again_on_another_date_after_a_pass_or_a_week_on(outbox, wait):
    assert post(outbox, failure("no space in /tmp/a after 31 s"))
    assert not post(outbox, failure("no space in /tmp/b after 32 s", subject="rank"))
    assert post(outbox, failure("no memory"))
    assert post(outbox, failure("no memory", date="2024-01-15"))
    outbox.forget(["2024-01-15"])
    assert post(outbox, failure("no memory", date="2024-01-15"))
    wait(days=5)
    assert not post(outbox, failure("no memory"))
    wait(days=7, minutes=-30)
    assert post(outbox, failure("no memory"))


def test_what_no_receiver_took_goes_with_the_next_message_however_late(outbox, wait):
    assert post(outbox, failure(), is_taken=False)
    outbox.forget(["2024-01-08"])
    wait(days=30)
    [body] = post(outbox, failure("no memory", "2024-02-05"))
    assert body == "2024-02-05, train: no memory\n2024-01-08, train: no space"
    assert not post(outbox)


def test_the_claim_of_a_sender_that_was_killed_runs_out(outbox, wait):
    outbox.add([failure()])
    with pytest.raises(ZeroDivisionError):
        outbox.flush(lambda _: 1 / 0)
    assert not post(outbox)
    wait(minutes=11)
    assert post(outbox)


def test_a_held_failure_that_is_mended_in_time_is_never_sent(outbox):
    outbox.add([failure(), failure("no memory", "2024-01-15")], held=True)
    outbox.forget(["2024-01-08"])
    assert post(outbox) == ["2024-01-15, train: no memory"]


def test_a_damaged_outbox_still_sends(outbox, tmp_path):
    post(outbox, failure())
    (tmp_path / "alerts/shop.json").write_text("{")
    assert post(outbox, failure("no memory")) and not post(outbox, failure("no memory"))


@pytest.mark.parametrize(
    ("changed", "change", "is_told"),
    [
        ({"reason": "It keeps the alias."}, "unchanged", False),
        ({"stock": "today"}, "stock", False),
        (LATER, "renewal", False),
        (LATER | {"by_hand": True}, "renewal", True),
        (LATER | {"model": "other"}, "model", True),
        (LATER | {"plugin": "pop"}, "model", True),
        (LATER | {"as_of": datetime(2024, 1, 1, tzinfo=UTC)}, "rollback", True),
    ],
)
def test_only_a_change_that_is_not_routine_is_told(outbox, changed, change, is_told):
    outbox.notice(Announced(aliases=[HELD], link="http://report"))
    assert post(outbox) == ["d / p: The champion is live.\nhttp://report"]
    new = HELD.model_copy(update=changed)
    assert new.change_since([HELD]) == change
    outbox.notice(Announced(aliases=[new], link="http://report"))
    assert bool(post(outbox)) == is_told


def test_an_unsent_champion_gives_way_to_what_is_true_now(outbox):
    outbox.notice(Announced(aliases=[HELD], link="http://report"))
    outbox.notice(Announced(aliases=[], link="http://runs"))
    assert post(outbox) == ["d / p: There is no champion.\nhttp://runs"]


def test_forty_dates_of_long_failures_make_a_short_message():
    causes = [letter * 5000 for letter in "abcdefg"]
    dates = [f"{datetime(2024, 1, 1) + timedelta(weeks=n):%F}" for n in range(40)]
    message = compose("shop", [failure(cause, date) for date in dates for cause in causes])
    assert message.title == "shop: the run failed for 40 dates"
    assert message.body.startswith("2024-09-30, train (and 39 more dates): ")
    assert message.body.endswith("And 3 more.") and len(message.body) < 2000  # Discord's limit.
