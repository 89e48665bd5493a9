"""`target_kinds` and `ties = "together"`: worked answers, and the oracle for many more."""

import random
from datetime import UTC, datetime

import pytest

from pipeline import api
from pipeline.api.audits import audit
from pipeline.data import event_writer, kinds
from pipeline.data.split import PARTS
from pipeline.definition.benchmark import load_benchmark
from pipeline.errors import SeqbenchError
from tests.datasets.reading import split_of
from tests.examples import START, figure
from tests.protocols.oracle import expected_split
from tests.protocols.splits import (
    benchmark_with,
    catalogue,
    parts,
    queries,
    random_rows,
    sequences,
    shopping,
    short,
    split_with,
    visits,
)

pytestmark = pytest.mark.slow

BUY = 'target_kinds = ["buy"]\n'
TOGETHER = 'ties = "together"\n'


def test_leave_one_out_holds_out_the_last_two_targets_and_all_after_them(tmp_path):
    rows = shopping("u", "aAbBxcCy") + shopping("two", "aAbB") + shopping("none", "abc")
    files = split_with(tmp_path, rows, "leave-one-out", BUY)
    assert parts(files) == {"u": "aab|bxc|cy", "two": "aabb||", "none": "abc||"}
    assert short(queries(files, "validation")) == [("u", "aab", "b")]
    assert short(queries(files, "test")) == [("u", "aabbxc", "c")]
    task, counts = files.split.task, files.split.item_counts("test")
    assert (task.kinds, task.target_kinds, task.hide_seen) == (("buy", "view"), ("buy",), True)
    assert {i: n for i, n in zip(catalogue(files), counts, strict=True) if n} == {"a": 2, "b": 1}


def test_the_whole_part_is_asked_from_its_start_not_from_its_first_target(tmp_path):
    cuts = "validation_from = 2023-11-14T22:13:22Z\ntest_from = 2023-11-14T22:13:24Z\n"
    rows = shopping("u", "aBcCaAb")
    files = split_with(tmp_path, rows, "global-time", f'{BUY}{cuts}queries = "whole-part"')
    assert short(queries(files, "test")) == [("u", "abcc", "a")]


def test_a_target_has_the_kind_of_its_first_event_in_the_query(tmp_path):
    kinds = ["buy"] * 8 + ["view", "cart", "buy", "buy"]
    rows = [(*row, kind) for row, kind in zip(visits("u", "abcdefghaaab"), kinds, strict=True)]
    settings = 'target_kinds = ["cart", "buy"]\nvalidation_from = 0.5\ntest_from = 0.7'
    files = split_with(tmp_path, [*rows, ("v", "a", 0, "cart")], "caser", settings)
    asked, names = files.split.queries["test"].take([0]), files.split.task.kinds
    found = zip(files.items["id"][asked.targets], asked.target_kinds, strict=True)
    assert {item: names[kind] for item, kind in found} == {"a": "cart", "b": "buy"}


@pytest.mark.parametrize(("events", "seen"), [("aaaAbBC", "hidden"), ("AABC", "ranked")])
def test_only_a_repeated_target_makes_seen_items_ranked(tmp_path, events, seen):
    files = split_with(tmp_path, shopping("u", events), "leave-one-out", BUY)
    assert files.protocol["seen"] == seen


def test_a_view_hides_nothing_from_a_model_or_from_another_tools_lists(tmp_path, mlflow_client):
    rows = shopping("u", "ABcC") + shopping("v", "C") + shopping("w", "D")
    path = benchmark_with(tmp_path, rows, "leave-one-out", BUY)
    assert figure(api.run(path), "pop", "recall_at_10") == 1
    (tmp_path / "theirs.csv").write_text("user,item,rank\nu,a,1\nu,c,2\nu,d,3\n")
    results = api.score(path, tmp_path / "theirs.csv", "theirs")
    assert figure(results, "theirs", "mrr_at_10") == 1


@pytest.mark.parametrize(
    ("cells", "written", "targets"),
    [
        (["Buy", "BUY", "view"], '"buy"', ("BUY", "Buy")),
        (["4.0", "4", "1"], "[4]", ("4", "4.0")),
        (["True", "true", "false"], "true", ("True", "true")),
    ],
)
def test_names_match_as_values_do_in_where(tmp_path, cells, written, targets):
    rows = [(*row, cell) for row, cell in zip(visits("u", "abc"), cells, strict=True)]
    files = split_with(tmp_path, rows, "leave-one-out", f"target_kinds = {written}")
    assert files.split.task.target_kinds == targets
    assert files.split.log.is_target.tolist() == [True, True, False]


def test_kinds_that_cannot_work_are_refused(tmp_path, monkeypatch):
    rows = shopping("u", "abCDE")
    with pytest.raises(SeqbenchError, match=r"names 'bought', .* kinds are 'buy', 'view'"):
        split_with(tmp_path, rows, "caser", 'target_kinds = ["buy", "bought"]')
    with pytest.raises(SeqbenchError, match="no events of target_kinds before 2023"):
        split_with(tmp_path, rows, "global-time", BUY, datetime.fromtimestamp(START + 2, UTC))
    with pytest.raises(SeqbenchError, match="name at least one kind"):
        load_benchmark(benchmark_with(tmp_path, rows, "caser", "target_kinds = []"))
    with pytest.raises(SeqbenchError, match=r"'shop' under protocol 'caser': target_kinds needs"):
        load_benchmark(benchmark_with(tmp_path, visits("u", "abc"), "caser", BUY))
    monkeypatch.setattr(kinds, "MAX_KINDS", 1)
    with pytest.raises(SeqbenchError, match="2 kinds of event exceed the limit of 1"):
        split_with(tmp_path, rows, "caser")


def test_a_kind_that_begins_later_changes_no_earlier_fingerprint(tmp_path):
    rows = [(user, item, 0, kind) for user in "uv" for item in "abcd" for kind in ("view", "buy")]
    settings, date = f'{BUY}ties = "shuffled"', datetime.fromtimestamp(START + 5, UTC)
    found = [
        split_with(tmp_path, some, "leave-one-out", settings, date).output.digest
        for some in (rows, [("u", "a", 9, "add"), *rows])
    ]
    assert found[0] == found[1]


def test_an_unused_setting_is_in_no_fingerprint(tmp_path):
    files = split_with(tmp_path, visits("u", "abcde"), "leave-one-out", 'ties = "source"')
    assert files.protocol["target_kinds"] is None
    assert files.output.digest == "37a59e6f41e3ba56425d2c60e6cf5ece"


def test_together_holds_out_and_asks_for_whole_baskets(tmp_path):
    rows = [("u", item, time) for time, basket in enumerate(["a", "bc", "def"]) for item in basket]
    files = split_with(
        tmp_path, [*rows, ("two", "a", 0), *visits("two", "bc")], "leave-one-out", TOGETHER
    )
    assert short(queries(files, "validation")) == [("u", "a", "bc")]
    ((_, history, targets),) = queries(files, "test")
    assert (sorted(history), targets) == (list("abc"), list("def"))


def test_a_second_time_parts_a_basket(tmp_path):
    path = benchmark_with(tmp_path, visits("u", "a"), "leave-one-out", TOGETHER)
    (tmp_path / "events.csv").write_text("user,item,time,n\nu,a,1,1\nu,b,1,2\nu,c,1,3\nu,d,1,3\n")
    path.write_text(path.read_text().replace('time = "time"', 'time = ["time", "n"]'))
    assert short(queries(split_of(path), "test")) == [("u", "ab", "cd")]


def test_together_needs_times(tmp_path):
    path = benchmark_with(tmp_path, visits("u", "abc"), "caser", TOGETHER)
    path.write_text(path.read_text().replace('time = "time"', "time = false"))
    with pytest.raises(SeqbenchError, match='"together" needs the events\' times'):
        split_of(path)


def shuffled_rows(folder, seed):
    """Distinct rows with kinds and many ties, in the order that `shuffled` gives them."""
    rng = random.Random(seed)
    rows = {
        (user, item, time // 2, rng.choice(["view", "view", "cart", "buy"]))
        for user, item, time in random_rows(seed, 500)
    }
    found = sequences(split_with(folder, sorted(rows), "caser", 'ties = "shuffled"'))
    return [(user, item, time, kind) for user in found for item, time, _, kind in found[user]]


@pytest.mark.parametrize("protocol", ["caser", "leave-one-out", "global-time"])
@pytest.mark.parametrize("seed", range(9))
def test_random_logs_split_and_audit_as_the_oracle_says(tmp_path, monkeypatch, protocol, seed):
    rule = ("whole-part", "each-event", "last-event")[seed % 3]
    targets, together = [({"buy"}, False), ({"buy", "cart"}, True), (None, True)][seed // 3]
    least, repeats = 1 + seed % 4, ("keep", "first")[seed % 2]
    rows = shuffled_rows(tmp_path, seed)
    expected = expected_split(rows, protocol, rule, least, repeats, targets, together)

    monkeypatch.setattr(event_writer, "EVENTS_AT_ONCE", 200)
    settings = f'queries = "{rule}"\nseen = "hidden"\n' + (TOGETHER if together else "")
    settings += f"target_kinds = {sorted(targets)}" if targets else ""
    random.Random(0).shuffle(rows)
    path = benchmark_with(
        tmp_path, rows, protocol, settings, least=least, dataset=f'repeats = "{repeats}"'
    )
    files, figures = split_of(path), audit(path).splits["shop", protocol].figures
    assert sequences(files) == expected.sequences
    assert sorted(catalogue(files)) == sorted(expected.catalogue)
    for part in PARTS:
        asked = [query for query in expected.queries(part) if query[1]]
        assert queries(files, part) == asked != []
        wanted = [item for *_, items in asked for item in items]
        counts = {
            "Queries": len(asked),
            "Queries left unasked: no history": len(expected.queries(part)) - len(asked),
            "Targets": len(wanted),
            "Unreachable targets: hidden repeats": expected.seen_targets(part),
            "Unreachable targets: outside the catalogue": sum(
                item not in expected.catalogue for item in wanted
            ),
        }
        assert counts.items() <= figures[part.capitalize()].items()
