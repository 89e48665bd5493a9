"""Rows in, rows out: worked answers for each protocol, and an oracle for many more."""

import pytest

from pipeline.data.split import NO_GAP, PARTS
from pipeline.errors import SeqbenchError
from tests.examples import START
from tests.protocols.oracle import expected_split
from tests.protocols.splits import (
    catalogue,
    parts,
    queries,
    random_rows,
    sequences,
    short,
    split_with,
    visits,
)

CUTS = "validation_from = 2023-11-14T22:13:23Z\ntest_from = 2023-11-14T22:13:25Z"  # 3 s and 5 s.


def test_caser_asks_once_for_all_of_the_last_fifth(tmp_path):
    rows = visits("ten", "abcdefghij") + visits("six", "fedcba") + visits("two", "ab")
    files = split_with(tmp_path, rows[::-1], "caser")
    assert parts(files) == {"ten": "abcdefg|h|ij", "six": "fedcb||a", "two": "ab||"}
    assert short(queries(files, "validation")) == [("ten", "abcdefg", "h")]
    assert short(queries(files, "test")) == [("six", "fedcb", "a"), ("ten", "abcdefgh", "ij")]
    assert len(files.split.fitted("test").items) == 8 + 5 + 2
    assert files.split.task.hide_seen


def test_a_share_is_exact(tmp_path):
    # In floats, 100 * 0.07 is above 7.
    rows = visits("u", [f"i{n}" for n in range(100)])
    files = split_with(tmp_path, rows, "caser", "validation_from = 0.07\ntest_from = 0.55")
    assert files.output.info["parts"] == {"train": 7, "validation": 48, "test": 45}


def test_idsr_asks_for_each_held_out_event(tmp_path):
    files = split_with(tmp_path, visits("u", "abcdefghijklmnopqrst"), "idsr")
    assert parts(files) == {"u": "abcdefghijklmnop|qr|st"}
    assert short(queries(files, "test")) == [
        ("u", "abcdefghijklmnopqr", "s"),
        ("u", "abcdefghijklmnopqrs", "t"),
    ]
    assert files.query_ids("test").rows() == [("u", 0), ("u", 1)]
    assert (files.split.task.max_history, files.split.task.hide_seen) == (9, False)
    assert len(files.split.fitted("test").items) == 16


def test_leave_one_out_holds_out_the_last_two(tmp_path):
    files = split_with(tmp_path, visits("u", "abcd") + visits("short", "ba"), "leave-one-out")
    assert parts(files) == {"u": "ab|c|d", "short": "ba||"}
    assert short(queries(files, "validation")) == [("u", "ab", "c")]
    assert short(queries(files, "test")) == [("u", "abc", "d")]


def test_global_time_asks_new_users_and_keeps_new_items_as_targets(tmp_path):
    rows = visits("old", "abcdeXf") + visits("new", "aXb", 5) + visits("once", "a", 9)
    files = split_with(tmp_path, rows, "global-time", CUTS)
    assert parts(files) == {"old": "abc|de|Xf", "new": "||aXb", "once": "||a"}
    assert sorted(catalogue(files)) == list("abcde")
    assert files.split.task.users == 1
    assert short(queries(files, "validation")) == [("old", "abcd", "e")]
    assert short(queries(files, "test")) == [("new", "a", "b"), ("old", "abcde", "f")]


def test_global_time_trains_on_nobodys_future(tmp_path):
    files = split_with(
        tmp_path, visits("u1", "abc", 1) + visits("u2", "abc", 10), "global-time", CUTS
    )
    assert parts(files) == {"u1": "ab|c|", "u2": "||abc"}
    assert files.split.fitted("test").offsets.tolist() == [0, 3]
    assert files.output.info["instants"]["test_from"] == (START + 5) * 10**9


@pytest.mark.parametrize(
    ("protocol", "settings", "message"),
    [
        ("caser", "validation_from = 0.9", "validation_from must be less than test_from"),
        ("global-time", "test_from = 0.5", "validation_from must come before test_from"),
        ("global-time", "validation_from = 2030-01-01", "no time lies between"),
        ("caser", 'ties = "source"\ntie_seed = 3', 'tie_seed needs ties = "shuffled"'),
    ],
)
def test_settings_that_cannot_work_are_refused(tmp_path, protocol, settings, message):
    with pytest.raises(SeqbenchError, match=message):
        split_with(tmp_path, visits("u", "abcdefghij"), protocol, settings)


@pytest.mark.parametrize("protocol", ["caser", "idsr", "leave-one-out", "global-time"])
@pytest.mark.parametrize("seed", range(6))
def test_random_logs_split_as_the_oracle_says(tmp_path, protocol, seed):
    rule = ("whole-part", "each-event", "last-event")[seed % 3]
    least, repeats = 1 + seed % 4, ("keep", "first")[seed % 2]
    rows = random_rows(seed)
    expected = expected_split(rows, protocol, rule, least, repeats)
    dataset = f'repeats = "{repeats}"'
    settings = f'queries = "{rule}"\nties = "source"'
    files = split_with(tmp_path, rows, protocol, settings, least=least, dataset=dataset)
    assert sequences(files) == expected.sequences
    assert catalogue(files) == expected.catalogue
    for part in PARTS:
        assert queries(files, part) == [query for query in expected.queries(part) if query[1]] != []


def test_gaps_start_anew_with_each_user_and_skip_unknown_items(tmp_path):
    rows = [("u", "a", 0), ("u", "b", 3), ("u", "X", 6), ("u", "a", 10), ("v", "b", 1)]
    log = split_with(tmp_path, rows, "global-time", f'{CUTS}\nties = "source"').split.log
    assert log.gaps.tolist() == [NO_GAP, 3, 7, NO_GAP]


@pytest.mark.parametrize(
    ("protocol", "after_end"), [("global-time", True), ("leave-one-out", False), ("caser", False)]
)
def test_a_model_is_told_whether_queries_come_after_all_fitted_events(
    tmp_path, protocol, after_end
):
    # One user after another, so only a cut at one instant asks nothing about the past.
    rows = [(f"u{at // 10}", f"i{at % 7}", START + at) for at in range(200)]
    rows += [("regular", f"i{at % 7}", START + at) for at in range(0, 200, 5)]
    assert split_with(tmp_path, rows, protocol).split.task.asks_after_end == after_end
