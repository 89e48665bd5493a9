"""Ready-made parts are kept as they are."""

import pytest

from pipeline.api.audits import audit
from pipeline.definition.benchmark import load_benchmark
from pipeline.errors import SeqbenchError
from tests.datasets.reading import split_of
from tests.protocols.splits import (
    benchmark_with,
    catalogue,
    given,
    parts,
    queries,
    shopping,
    short,
    visits,
)


def test_the_parts_stand_whatever_the_ties_and_nothing_is_filtered(tmp_path):
    users = [f"u{n}" for n in range(4)]
    own = {"train": "ab", "validation": "c", "test": "d"}
    rows = {
        part: [(user, item, min(1, "abcd".index(item))) for user in users for item in items]
        for part, items in own.items()
    }
    files = split_of(given(tmp_path, **rows))
    assert parts(files) == dict.fromkeys(users, "ab|c|d")
    assert short(queries(files, "test")) == [(user, "abc", "d") for user in users]
    assert not files.split.refit


def test_the_test_part_gives_the_catalogue_no_item_and_the_model_no_user(tmp_path):
    test = visits("u", "X", 9) + visits("new", "aXb") + visits("once", "a")
    path = given(tmp_path, 'queries = "each-event"', train=visits("u", "abc"), test=test)
    files = split_of(path)
    assert (sorted(catalogue(files)), files.split.task.users) == (list("abc"), 1)
    assert short(queries(files, "test")) == [
        ("new", "a", "X"),
        ("new", "a", "b"),
        ("u", "abc", "X"),
    ]
    figures = audit(path).splits["shop", "given"].figures["Test"]
    assert (figures["Queries"], figures["Queries left unasked: no history"]) == (3, 2)


def test_a_filter_that_is_asked_for_spares_the_test_part(tmp_path):
    rows = {"train": visits("u", "abz") + visits("v", "ab"), "test": visits("u", "zy", 9)}
    assert parts(split_of(given(tmp_path, **rows)))["u"] == "ab|z|zy"
    path = given(tmp_path, dataset="min_item_events = 2", **rows)
    assert parts(split_of(path)) == {"u": "a|b|zy", "v": "a|b|"}
    # Also if it is the value that other protocols have by default.
    with pytest.raises(SeqbenchError, match="min_user_events = 1 and min_item_events = 5"):
        split_of(given(tmp_path, dataset="min_item_events = 5", **rows))


@pytest.mark.parametrize(("settings", "refit"), [("", True), ("refit = false", False)])
def test_without_validation_each_users_last_tenth_serves(tmp_path, settings, refit):
    train = visits("long", "abcdefghijk") + visits("two", "ab") + visits("one", "a")
    test = [(user, "c", 99) for user in ("long", "two", "one")]
    files = split_of(given(tmp_path, settings, train=train, test=test))
    assert parts(files) == {"long": "abcdefghi|jk|c", "two": "a|b|c", "one": "a||c"}
    assert files.split.refit is refit


def test_the_end_of_training_is_counted_in_targets(tmp_path):
    train, test = shopping("u", "aAbBc") + shopping("v", "ab"), shopping("u", "C", 9)
    path = given(tmp_path, 'target_kinds = "buy"', train=train, test=test + shopping("v", "AB", 9))
    assert parts(split_of(path)) == {"u": "aab|bc|c", "v": "ab||ab"}


@pytest.mark.parametrize(("timed", "last"), [(True, ["s0", "s1"]), (False, ["s18", "s19"])])
def test_without_validation_the_last_tenth_of_sessions_serves(tmp_path, timed, last):
    train = [row for n in range(20) for row in visits(f"s{n}", "abc", 100 - 5 * n)]
    path = given(tmp_path, train=train, test=visits("t", "ab", 200))
    if not timed:
        path.write_text(path.read_text().replace('time = "time"', "time = false"))
    found = parts(split_of(path))
    assert found == {f"s{n}": "abc||" for n in range(20)} | dict.fromkeys(last, "|abc|") | {
        "t": "||ab"
    }


@pytest.mark.parametrize(
    ("time", "settings", "message"),
    [
        (1, "", "train.csv, line 4 .train. is later than test.csv, line 2"),
        (2, 'ties = "together"', "user 'u' has events of one time in two of the given"),
    ],
)
def test_parts_that_are_not_in_turn_are_refused(tmp_path, time, settings, message):
    with pytest.raises(SeqbenchError, match=message):
        split_of(given(tmp_path, settings, train=visits("u", "abc"), test=[("u", "d", time)]))


def test_given_and_parts_need_each_other(tmp_path):
    with pytest.raises(SeqbenchError, match=r"'shop' under protocol 'given': .* needs parts = "):
        load_benchmark(benchmark_with(tmp_path, visits("u", "abc"), "given"))
    path = given(tmp_path, train=visits("u", "abc"), test=visits("u", "d", 9))
    path.write_text(path.read_text().replace('"given"', '"caser"'))
    with pytest.raises(SeqbenchError, match='with parts needs the protocol "given"'):
        load_benchmark(path)


@pytest.mark.data
def test_diginetica_asks_the_papers_test_cases(tmp_path, raw_dir):
    folder = (raw_dir / "logs" / "diginetica").as_posix()
    (tmp_path / "sessions.toml").write_text(
        f"""[[datasets]]
        name = "diginetica"
        parts = {{ train = "{folder}/train.csv.gz", test = "{folder}/test.csv.gz" }}
        columns = {{ user = "session", time = false }}
        [[protocols]]
        name = "given"
        queries = "each-event"
        """
    )
    split = split_of(tmp_path / "sessions.toml").split
    assert (len(split.queries["test"]), split.task.items) == (60_858, 43_097)
    assert len(split.fitted("test").items) - split.task.users == 719_470
    assert (split.train_lengths == 0).sum() == -(-split.task.users // 10)
