from collections import Counter

import pytest

from pipeline.api.audits import audit
from pipeline.data.split import PARTS
from tests.examples import seqbench
from tests.protocols.oracle import expected_split
from tests.protocols.splits import benchmark_with, random_rows, visits


def audited(folder, rows, protocol, settings="", **options):
    found = audit(benchmark_with(folder, rows, protocol, settings, **options))
    assert not found.failures
    return found.splits["shop", protocol]


def test_counts_and_distributions(tmp_path):
    rows = visits("u", "abababcc") + visits("v", "ab") + [("w", item, 3) for item in "abz"]
    report = audited(tmp_path, rows, "leave-one-out", least=2)
    figures = report.figures
    assert figures["Before filtering"] == {"Events": 13, "Users": 3, "Items": 4}
    assert list(figures["After filtering"].values()) == [12, 3, 3, 3, 10, 1, 1, 0, 0.4167, "ranked"]
    assert list(figures["Events per user"].values()) == [4, 2, 2, 8, 8, 8]
    assert list(figures["Events per item"].values()) == [4, 2, 5, 5, 5, 5, 0.4167]
    assert figures["Time"]["Share of events tied in time"] == 0.1667
    assert figures["Time"]["Last event"] == "2023-11-14 22:13:27 UTC"
    assert report.histograms["Users by number of events"] == [["2-3", 2], ["4-7", 0], ["8-15", 1]]


@pytest.mark.parametrize(("protocol", "share"), [("leave-one-out", 0.5), ("global-time", 0)])
def test_training_on_others_future_is_reported(tmp_path, protocol, share):
    rows = visits("u1", "abc", 1) + visits("u2", "abc", 10)
    settings = "validation_from = 0.4\ntest_from = 0.5" if protocol == "global-time" else ""
    figures = audited(tmp_path, rows, protocol, settings).figures
    assert figures["Time"]["Share of training after the first test event"] == share


def test_a_hidden_repeat_is_reported_as_unreachable(tmp_path):
    for settings, count in [('seen = "hidden"', 1), ('seen = "ranked"', 0)]:
        test = audited(tmp_path, visits("u", "ABA"), "leave-one-out", settings).figures["Test"]
        assert test["Unreachable targets: hidden repeats"] == count
        assert test["Share of targets unreachable"] == count


@pytest.mark.parametrize("protocol", ["caser", "leave-one-out", "global-time"])
@pytest.mark.parametrize(
    ("seed", "rule"), [(0, "whole-part"), (1, "each-event"), (2, "last-event")]
)
def test_random_logs_audit_as_the_oracle_says(tmp_path, protocol, seed, rule):
    rows, settings = random_rows(seed, 400), f'queries = "{rule}"\nseen = "hidden"\nties = "source"'
    expected = expected_split(rows, protocol, rule, 2, "keep")
    figures = audited(tmp_path, rows, protocol, settings, least=2).figures
    events = [(user, *event) for user, own in expected.sequences.items() for event in own]

    for part in PARTS:
        refitted = part == "test" and protocol != "leave-one-out"
        fitted = [e for e in events if e[3] == "train" or (refitted and e[3] == "validation")]
        asked = [query for query in expected.queries(part) if query[1]]
        users = {user for user, *_ in asked}
        targets = [(item, history) for _, history, items in asked for item in items]
        untrained = set(expected.catalogue) - {event[1] for event in fitted}
        assert list(figures[part.capitalize()].values())[:-1] == [
            len(asked),
            len(expected.queries(part)) - len(asked),
            len(users),
            len(expected.sequences) - len(users),
            len(users - {event[0] for event in fitted}),
            len(targets),
            sum(item in untrained for item, _ in targets),
            sum(item in history for item, history in targets),
            sum(item not in expected.catalogue for item, _ in targets),
        ]

    tested = sorted(event[2] for event in events if event[3] == "test")
    moments = Counter((user, time) for user, _, time, _ in events)
    shares = [
        sum(count for count in moments.values() if count > 1) / len(events),
        sum(event[2] > tested[0] for event in fitted) / len(fitted),
        sum(event[2] > tested[(len(tested) - 1) // 2] for event in fitted) / len(fitted),
    ]
    assert list(figures["Time"].values())[-3:] == pytest.approx(shares, abs=1e-4)
    rules = [expected.rules(length) for length in range(1, 6)]
    assert list(figures["Sequential patterns"].values())[1:] == rules
    assert rules[2]


def test_the_command_prints_what_it_can_and_fails_if_a_split_does(tmp_path):
    second = '[[protocols]]\nname = "global-time"\nvalidation_from = 2030-01-01'
    done = seqbench("audit", benchmark_with(tmp_path, visits("u", "abcdefghij"), "caser", second))
    assert done.stdout.startswith("shop / caser, fingerprint ")
    assert "Sequential intensity" in done.stdout
    assert "error: split shop / global-time: no time lies between" in done.stderr
    assert done.returncode == 1
