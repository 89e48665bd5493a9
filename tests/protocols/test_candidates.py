"""Which negatives a query gets, whether they are drawn or a paper's own."""

import random
from collections import Counter
from itertools import pairwise

import numpy as np
import polars as pl
import pytest

from pipeline.data.candidates import choosing
from pipeline.data.candidates.pairs import FirstMeetings
from pipeline.data.candidates.sampling import Sampler
from pipeline.data.split import PARTS, Log
from pipeline.errors import SeqbenchError
from tests.data.reading.samples import put
from tests.protocols.splits import catalogue, random_rows, sequences, split_with, visits
from tests.protocols.test_cuts import CUTS

ROWS = visits("u", "abcd") + visits("v", "efgh") + visits("w", "ij")
LINES = "u e f g\nv a b i\n"


def negatives(files, part):
    """By user and query."""
    asked, ids, found = files.split.queries[part], files.items["id"], {}
    for key, span in zip(files.query_ids(part).rows(), pairwise(asked.target_offsets), strict=True):
        own = files.candidates(part).filter(user=key[0], query=key[1])["item"]
        assert own.is_unique().all()
        found[key] = "".join(sorted(set(own) - set(ids[asked.targets[slice(*span)]]), key=str))
    return found


def from_file(folder, text=LINES, name="n.txt", more="", rows=ROWS, settings=""):
    if text is not None:
        put(folder, name, text)
    rule = f'candidates = {{ path = "{name}"{more} }}\n{settings}'
    return split_with(folder, rows, "leave-one-out", rule)


@pytest.mark.parametrize("protocol", ["caser", "idsr", "global-time"])
def test_a_query_has_its_targets_and_as_many_strange_items_as_were_asked_for(tmp_path, protocol):
    rule = 'candidates = { sampled = 6 }\nseen = "ranked"'
    files = split_with(tmp_path, random_rows(0), protocol, rule)
    events, known, ids = sequences(files), set(catalogue(files)), files.items["id"]
    for part in PARTS:
        asked, rows = files.split.queries[part], files.candidates(part)
        # Under global-time, nothing of the test part may shape validation.
        unread = "test" if (protocol, part) == ("global-time", "validation") else None
        for number, (user, query) in enumerate(files.query_ids(part).rows()):
            own = rows.filter(user=user, query=query)["item"].to_list()
            targets = set(ids[asked.take(np.array([number])).targets]) & known
            strange = known - {item for item, _, where in events[user] if where != unread}
            assert targets <= set(own) <= targets | strange
            assert len(own) == len(set(own)) == len(targets) + min(6, len(strange))


def test_draws_follow_from_the_ids_and_their_own_seed(tmp_path, monkeypatch):
    rows = [(u, i, n) for n, (u, i, _) in enumerate(random_rows(1))]

    def drawn(rows, seed=0):
        rule = f'ties = "source"\ncandidates = {{ sampled = 4, seed = {seed} }}'
        files = split_with(tmp_path, rows, "leave-one-out", rule)
        return files.candidates("test").sort("user", maintain_order=True).rows()

    first = drawn(rows)
    assert drawn(rows, 1) != first
    monkeypatch.setattr(choosing, "_CANDIDATES_AT_ONCE", 9)
    assert drawn(random.Random(0).sample(rows, len(rows))) == first


@pytest.mark.parametrize("own_weight", [1, 1000])  # With the larger, most tries are wasted.
def test_items_are_drawn_one_by_one_in_proportion_to_their_weights(own_weight):
    weights, rng = np.array([own_weight, 6, 3, 1, 0]), np.random.default_rng(0)
    met = FirstMeetings.of(Log(np.array([0]), np.zeros(1), np.array([0, 1])), np.array([0]))
    item_draws, draws = (rng.integers(2**64, size=size, dtype=np.uint64) for size in (5, 3000))
    sampler = Sampler(2, weights, item_draws, met, np.array([1]))
    rows, items = sampler.negatives(np.zeros(3000, int), draws)
    assert set(np.bincount(rows)) == {2}
    shares = {(1, 2): 0.6 * 3 / 4 + 0.3 * 6 / 7, (1, 3): 0.6 / 4 + 0.1 * 6 / 9}
    shares[2, 3] = 1 - sum(shares.values())
    found = Counter(map(tuple, items[np.lexsort((items, rows))].reshape(-1, 2).tolist()))
    assert {pair: n / 3000 for pair, n in found.items()} == pytest.approx(shares, abs=0.025)


def test_popularity_is_counted_in_what_the_model_is_fitted_on(tmp_path):
    rule = 'candidates = { sampled = 9, by = "popularity" }'
    files = split_with(tmp_path, ROWS, "leave-one-out", rule)
    assert negatives(files, "test") == {("u", 0): "efij", ("v", 0): "abij"}


def test_under_global_time_the_test_part_changes_no_validation_negative(tmp_path):
    rule, others = f"{CUTS}\ncandidates = {{ sampled = 9 }}", visits("v", "xyz")
    files = split_with(tmp_path, visits("u", "abcdex") + others, "global-time", rule)
    assert negatives(files, "validation") == {("u", 0): "xyz"}
    assert negatives(files, "test") == {("u", 0): "yz"}


def test_a_file_serves_both_parts_and_only_its_content_counts(tmp_path):
    files = from_file(tmp_path)
    for part in PARTS:
        assert negatives(files, part) == {("u", 0): "efg", ("v", 0): "abi"}
    table = "User_ID;item\r\nv;i\r\nu;e\r\nv;a\r\nu;g\r\nv;b\r\nu;f\r\nu;f"
    assert from_file(tmp_path, table, "n.csv").output.digest == files.output.digest
    lists = pl.DataFrame({"user": ["v", "u"], "item": [list("abi"), list("efg")]})
    lists.write_parquet(tmp_path / "n.parquet")
    assert from_file(tmp_path, None, "n.parquet").output.digest == files.output.digest

    edited = from_file(tmp_path, LINES.replace("i", "j")).output
    assert edited.digest != files.output.digest
    assert edited.info["without_attributes"] != files.output.info["without_attributes"]


def test_a_table_may_name_the_part_and_the_query(tmp_path):
    table = "user,item,part,query\nu,x,test,0\nu,y,Test,1\nu,z,validation,0\nu,x,validation,1\n"
    put(tmp_path, "n.csv", table)
    rows = visits("u", "abcdefghijklmnopqrst") + visits("v", "xyz")
    files = split_with(tmp_path, rows, "idsr", 'candidates = { path = "n.csv" }')
    assert negatives(files, "validation") == {("u", 0): "z", ("u", 1): "x"}
    assert negatives(files, "test") == {("u", 0): "x", ("u", 1): "y"}


def test_validation_gets_drawn_negatives_where_the_file_is_not_for_it(tmp_path):
    files = from_file(
        tmp_path, "u c e f\nv a b i", more=', part = "test"', settings='seen = "ranked"'
    )
    assert negatives(files, "test")["u", 0] == "cef"
    drawn = negatives(files, "validation")["u", 0]
    assert len(drawn) == 3 and set(drawn) < set("efghij")
    assert files.output.info["negatives"]["validation"]["unlisted"] == 2


def test_negatives_that_cannot_be_ranked_are_left_out_and_counted(tmp_path, capsys):
    files = from_file(tmp_path, "u a e x y\nv a b i\nstranger a")
    assert negatives(files, "test") == {("u", 0): "e", ("v", 0): "abi"}
    counts = files.output.info["negatives"]["test"]
    assert counts == {"outside": 2, "seen": 1, "least": 1, "most": 3}
    assert "2 test negatives are outside the catalogue" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("n.txt", "u e\n\nv a h", "n.txt, line 3, column 'item': 'h' is a test target of user 'v'"),
        ("n.csv", "user,item\nv,a\nu,c", "line 3, .*'c' is a validation target.*part = \"test\""),
        ("n.txt", "u e", "no negatives for 1 of 2 test queries, first for user 'v'"),
        ("n.txt", "u 1\nv 2", "no negative that is in the catalogue .* 2 of 2 test queries"),
        ("n.txt", "", "n.txt has no negatives"),
        ("n.csv", "user,item\nu,e\nv,", "line 3, column 'item': the cell is empty"),
        ("n.csv", "user,item,part\nu,e,train", "line 2, .*'train' is not validation or test"),
        ("none.txt", None, "there is no file"),
    ],
)
def test_a_faulty_file_is_refused(tmp_path, name, text, message):
    with pytest.raises(SeqbenchError, match=message):
        from_file(tmp_path, text, name)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("candidates = {}", "give either sampled"),
        ('candidates = { sampled = 5, path = "n.txt" }', "give either sampled"),
        ("candidates = { sampled = true }", "sampled"),
        ('candidates = { sampled = 5, part = "test" }', "part is for a file"),
        ('select_by = "sampled_ndcg_at_10"', "needs candidates"),
    ],
)
def test_settings_that_cannot_work_are_refused(tmp_path, settings, message):
    with pytest.raises(SeqbenchError, match=message):
        split_with(tmp_path, ROWS, "leave-one-out", settings)
