"""A protocol written in Polars, against the public interface."""

import pytest

from pipeline.errors import SeqbenchError
from pipeline.protocols import OwnProtocol
from tests.data.reading.samples import put
from tests.documents import write_files_of
from tests.examples import DAY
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

OWN = """\
import polars as pl
from pipeline.protocols import OwnProtocol

class Mine(OwnProtocol):
    def parts(self, events):
        return {}
"""
LAST_TWO = """events.with_columns(part=pl.when(pl.len().over("user") >= 3).then(
            pl.int_range(pl.len()).reverse().over("user")
        ).replace_strict({0: "test", 1: "validation"}, default="train"))"""


def own(folder, returned, rows, settings="", **options):
    put(folder, "mine.py", OWN.format(returned))
    return split_with(folder, rows, "mine.py:Mine", settings, **options)


def labelled(*names):
    return f"events.with_columns(part=pl.Series({list(names)}))"


def test_it_can_make_the_very_split_of_a_built_in_one(tmp_path):
    rows = [(*row, "view", row[2] // 9, 1.5) for row in random_rows(0)]
    built_in = split_with(tmp_path, rows, "leave-one-out", least=3)
    mine = own(tmp_path, f"{LAST_TWO}.reverse().lazy()", rows, least=3)
    assert sequences(mine) == sequences(built_in)
    assert mine.output.digest == built_in.output.digest


def test_the_manuals_protocol_drops_events_and_their_items(tmp_path):
    write_files_of("reference/protocols.md", tmp_path)
    rows = visits("old", "abc") + visits("late", "bXa", 3 * DAY) + visits("last", "cYab", 4 * DAY)
    files = split_with(tmp_path, rows, "last_days.py:LastDays")
    assert parts(files) == {"old": "abc||", "late": "|ba|", "last": "||cab"}
    assert sorted(catalogue(files)) == list("abc")
    assert short(queries(files, "test")) == [("last", "c", "a"), ("last", "ca", "b")]
    assert files.output.info["left_out"] == {"protocol": 2}


def test_an_edit_of_its_code_makes_the_split_anew(tmp_path):
    rows = visits("u", "abc")
    assert parts(own(tmp_path, labelled("train", "train", "test"), rows)) == {"u": "ab||c"}
    assert parts(own(tmp_path, labelled("train", "test", "test"), rows)) == {"u": "a||bc"}


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        ("events", "Mine.parts must return the events with their 'event' and a column 'part'"),
        (
            labelled("train", "test", "train"),
            r"event 2 \(user 'u', item .*in 'train', after one in 'test'",
        ),
        (labelled("train", "valid", "test"), "event 1 .* the part 'valid', not train"),
        (labelled("train", None, "test"), "the part None.* drop its row"),
        (labelled("train", "train", "test"), "cuts a basket before event 2"),
        (labelled(*["train"] * 3) + "[[0, 0]]", "returns event 0 .* twice"),
        (labelled(*["train"] * 3) + ".with_columns(event=7)", "changed the column 'event'"),
        (labelled(*["train"] * 3) + ".clear()", "keeps no event"),
        ("events.select('stars')", r"mine\.py, line 6, in Mine\.parts: ColumnNotFound"),
    ],
)
def test_wrong_parts_are_named(tmp_path, returned, message):
    with pytest.raises(SeqbenchError, match=message):
        own(tmp_path, returned, [("u", "a", 0), ("u", "b", 1), ("u", "c", 1)], 'ties = "together"')


def test_a_default_that_is_no_rule_is_refused():
    class Loose(OwnProtocol):
        queries: str = "each_event"

        def parts(self, events): ...

    with pytest.raises(SeqbenchError, match="Did you mean 'each-event'"):
        Loose.parse({}, "protocol")
