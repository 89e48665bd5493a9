"""Whole users are held out, and nothing of theirs shapes what is fitted."""

from collections import Counter

import pytest

from pipeline.errors import SeqbenchError
from tests.examples import walks, write_benchmark
from tests.protocols.splits import catalogue, queries, random_rows, sequences, split_with, visits
from tests.verdicts import MARKOV, scored

SHARES = "validation_share = 0.2\ntest_share = 0.3\n"


def sides(files):
    """Unpacking fails for a user who is in two parts."""
    parts = {user: {event[2] for event in events} for user, events in sequences(files).items()}
    return {user: part for user, (part,) in parts.items()}


def test_a_users_side_follows_from_their_id_and_the_seed(tmp_path):
    rows = [row for user in range(1000) for row in visits(f"u{user}", "ab")]
    everyone = sides(split_with(tmp_path, rows, "user-holdout", SHARES))
    expected = {"train": 500, "validation": 200, "test": 300}
    assert Counter(everyone.values()) == pytest.approx(expected, abs=45)

    some = sides(split_with(tmp_path, rows[:499:-1], "user-holdout", SHARES))
    assert some.items() < everyone.items()
    others = sides(split_with(tmp_path, rows, "user-holdout", f"{SHARES}holdout_seed = 1"))
    assert others != everyone


def test_held_out_users_are_asked_and_change_nothing_that_is_fitted(tmp_path):
    def split(rows):
        return split_with(tmp_path, rows, "user-holdout", f'{SHARES}ties = "source"', least=2)

    def fitted(files):
        log, task = files.split.fitted("test"), files.split.task
        users = files.users["id"].head(task.users).to_list()
        return users, catalogue(files), task.kinds, log.items.tolist(), log.offsets.tolist()

    rows = [(*row, "view") for row in random_rows(0)]
    files = split(rows)
    side, events, known = sides(files), sequences(files), catalogue(files)
    for part in ("validation", "test"):
        items = {user: [e[0] for e in events[user]] for user in side if side[user] == part}
        asked = [(u, [i for i in own[:-1] if i in known], own[-1:]) for u, own in items.items()]
        assert queries(files, part) == sorted(query for query in asked if query[1]) != []

    held_out = [user for user in side if side[user] != "train"]
    all_items = [*sorted({row[1] for row in rows}), "new"]
    flood = [(user, item, 1, "buy") for user in held_out for item in all_items]
    assert fitted(split(flood + [row for row in rows if row[0] not in held_out])) == fitted(files)


def test_models_answer_users_whom_they_never_saw(tmp_path):
    models = [MARKOV, 'name = "fpmc"\nepochs = 1\ndim = 4']
    protocol = f'name = "user-holdout"\n{SHARES}'
    results = scored(write_benchmark(tmp_path, walks(), protocol=protocol, models=models))
    counting, personal = (one.metrics["test"]["ndcg_at_10"] for one in results.results)
    assert counting == 1 and 0 < personal < 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("test_share = 0.9", "less than 1"),
        ("refit = true", "refit"),
        ('queries = "whole-part"', "queries"),
    ],
)
def test_settings_that_cannot_work_are_refused(tmp_path, settings, message):
    with pytest.raises(SeqbenchError, match=message):
        split_with(tmp_path, visits("u", "ab"), "user-holdout", settings)
