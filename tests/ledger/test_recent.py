"""The alias, the bar and the figures of a rolling benchmark, from its facts alone."""

import random
from itertools import pairwise

import numpy as np
import pytest

from pipeline.data.sample import Sample
from pipeline.ledger.facts import Symptom
from pipeline.publishing.bulletin import bulletin
from tests.ledger.windows import GROUPS, day, holders, promotion, run, settled, states, values

WEEKS = range(0, 7 * 12, 7)


def equals(number, lead=0.0):
    return {"a": values(0.5, [number, 0]), "b": values(0.5 + lead, [number, 1])}


def test_equals_do_not_flip_and_the_holder_is_renewed():
    best = [max(one := equals(number), key=lambda model: one[model].mean()) for number in WEEKS]
    assert sum(a != b for a, b in pairwise(best)) > 3
    standing = settled(run(number, equals(number)) for number in WEEKS)
    assert holders(standing) == [best[0]] * len(WEEKS)
    assert [one.version.as_of for one in standing.holders.values()] == list(map(day, WEEKS))
    assert any("within noise" in one.reason for one in standing.holders.values())


def test_a_small_lead_wins_once_enough_windows_show_it_in_any_order_of_runs():
    def models(number):
        return equals(number, 0.02) if number else equals(number, -0.05)

    in_order = settled(run(number, models(number)) for number in WEEKS)
    line = holders(in_order)
    assert line[:3] == ["a"] * 3 and line[-1] == "b" and line == sorted(line)
    assert "from a, which it leads by" in list(in_order.holders.values())[line.index("b")].reason
    for seed in range(3):
        numbers = random.Random(seed).sample([*WEEKS, *WEEKS[::3]], len(WEEKS) + 4)
        shuffled = settled(run(number, models(number)) for number in numbers)
        assert [(one.title, one.reason) for one in shuffled.holders.values()] == [
            (one.title, one.reason) for one in in_order.holders.values()
        ]


def close(better):
    """One leads by far less than noise."""
    noise = values(0, 1) - values(0, 1).mean()
    return {"a": values(0.5, 0), "b": values(0.5, 0) + noise + (0.001 if better == "b" else -0.001)}


@pytest.mark.parametrize(
    ("second", "options", "holder"),
    [
        (7, {}, "a"),
        (0, {}, "b"),
        (7, {"dated": False}, "a"),
        (7, {"dated": False, "asked": False}, "b"),
        (7, {"window": None}, "b"),
    ],
    ids=["a later date", "a rerun", "undated with a gate", "at a desk", "another protocol"],
)
def test_who_must_beat_noise(second, options, holder):
    runs = [run(0, close("a"), **options), run(second, close("b"), {"b": "edited"}, **options)]
    assert settled(runs).champion.version.model == holder


def test_a_rerun_meets_the_holder_of_the_date_before():
    ahead = close("a") | {"b": values(0.9, 0)}
    runs = [run(0, close("a")), run(7, ahead, {"b": "lucky"}), run(7, close("b"), {"b": "edited"})]
    assert (holders(settled(runs[:2])), holders(settled(runs))) == (["a", "b"], ["a", "a"])


def test_a_promoted_entry_is_the_one_to_beat_and_a_rollback_is_not_renewed():
    first = run(0, close("a"))
    facts = [first, promotion(first, "b"), run(7, close("a"))]
    assert settled(facts).champion.title == "b of 2024-01-08"
    facts += [promotion(first, "a", rollback=True), run(14, close("a"))]
    assert settled(facts).champion.title == "a of 2024-01-01"


def recent(facts, number):
    return {one.model: one for one in bulletin("x", settled(facts), day(number)).recent}


def test_the_same_users_in_every_window_do_not_narrow_the_interval():
    same, fresh = (
        recent([run(n, {"a": values(0.5, n * others)}) for n in WEEKS], WEEKS[-1])["a"]
        for others in (0, 1)
    )
    alone = Sample.of(np.arange(GROUPS), values(0.5, 0)[None])
    assert (same.windows, same.margin) == (8, pytest.approx(alone.margin))
    assert fresh.mean == pytest.approx(np.mean([values(0.5, n) for n in WEEKS[-8:]]))
    assert fresh.margin == pytest.approx(alone.margin / 8**0.5, rel=0.3)


def test_only_sound_windows_count_that_share_no_event_and_have_the_same_design():
    sick = {"symptoms": [Symptom(name="volume", share=0.1, text="Few.")]}
    runs = [
        run(n, equals(n), {"b": "old" if n < 20 else "new"}, **(sick if n == 7 else {}))
        for n in range(30)
    ]
    figures = recent(runs, 28)
    assert figures["a"].mean == pytest.approx(np.mean([equals(n)["a"] for n in (28, 21, 14, 6)]))
    assert (figures["a"].windows, figures["b"].windows) == (4, 2)


def test_overlapping_windows_are_held_to_weights_that_have_not_seen_them():
    asked = {}

    def gap(question):
        if not question.is_of_served_fit:
            asked[question.subject.as_of] = question.accepted.as_of
        return 0, 1

    settled((run(number, equals(number)) for number in range(12)), gap)
    assert [asked[day(n)] for n in (3, 7, 11)] == [day(2), day(0), day(4)]


def test_stale_weights_do_not_clear_a_model_that_has_failed():
    def gap(question):
        is_broken = question.subject.design == "broken" and not question.is_of_served_fit
        return (0.5, 0.001 if question.subject.as_of == day(7) else 0.3) if is_broken else (0, 1)

    designs = ["first", "broken", "broken", "first"]
    runs = [run(7 * n, {"a": values(0.5, n)}, {"a": one}) for n, one in enumerate(designs)]
    assert states(settled(runs, gap)) == ["passed", "failed", "failed", "passed"]


def with_volumes(*shares):
    def symptoms(share):
        return [Symptom(name="volume", share=share, text="Few.")] * (share < 1)

    return [run(7 * n, equals(n), symptoms=symptoms(share)) for n, share in enumerate(shares)]


def test_a_fault_in_the_data_freezes_the_alias_and_fails_once_unless_it_deepens():
    standing = settled(with_volumes(1, 0.5, 0.45, 0.1, 1))
    assert states(standing) == ["passed", "failed", "held", "failed", "passed"]
    assert [one.version.as_of for one in standing.holders.values()] == [day(0)] * 4 + [day(28)]
    assert standing.verdict(day(7)).at_fault == ["data"]


def test_files_that_are_gone_are_a_fault_only_after_a_date_with_results():
    gone = {"fault": "no files", "starved": True, "fingerprint": None}
    standing = settled([run(0, {}, **gone), run(7, equals(7)), run(14, {}, **gone)])
    assert states(standing) == ["skipped", "passed", "failed"]
    assert "no files" in standing.alarms(day(14), [])[0]


def test_a_promotion_accepts_a_fault_while_it_lasts():
    runs = with_volumes(1, 0.5, 0.45, 0.5, 1, 0.5)
    standing = settled([*runs, promotion(runs[1], "a")])
    assert states(standing) == ["passed"] * 5 + ["failed"]
    assert standing.holders[day(21)].version.as_of == day(21)


def test_a_model_that_faulty_data_has_spoilt_is_not_to_blame():
    def gap(question):
        return (0, 1) if question.is_of_served_fit else (0.5, 0)

    assert settled(with_volumes(1, 0.5, 1), gap).verdict(day(14)).at_fault == ["data"]
    assert settled(with_volumes(1, 1), gap).verdict(day(7)).at_fault == ["model"]
