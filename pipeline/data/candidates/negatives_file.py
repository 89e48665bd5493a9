"""A paper's own negatives: read from its file, and checked against a split's queries."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from pipeline.data.candidates import CandidateRule
from pipeline.data.database import Database
from pipeline.data.reading import SUFFIXES, suffix_of
from pipeline.data.reading.formats import read_table
from pipeline.data.reading.lines import numbered_sequences
from pipeline.data.reading.table import ROW, FileTable, Wanted, shown, text_of
from pipeline.data.reading.text import plain_copy, unpacked
from pipeline.data.split import PARTS, Candidates, Part, offsets_of
from pipeline.data.split_files import SplitFiles
from pipeline.errors import SeqbenchError

_COLUMNS = {
    "user": Wanted(("user", "user_id")),
    "item": Wanted(
        ("item", "item_id"), advice='For `user item item ...`, set format = "sequences"'
    ),
    "part": Wanted(("part",), required=False),
    "query": Wanted(("query",), required=False),
}


@dataclass(frozen=True)
class NegativesFile:
    table: FileTable  # Its columns: user, item, and any of part and query. No row comes twice.

    @classmethod
    def read(cls, db: Database, path: Path, rule: CandidateRule) -> Self:
        table = _opened(db, path, rule)
        if not table or not table.first(pl.lit(True)):
            raise SeqbenchError(f"{rule.path} has no negatives")
        table.refuse_ragged()
        for role in ("user", "item"):
            table = table.with_text(role)
            table.refuse(text_of(role).fill_null("") == "", role, "")
        if "query" in table.titles:
            table = table.with_whole_numbers("query")
        if "part" in table.titles:
            part = text_of("part").str.to_lowercase()
            table.refuse(~part.is_in(PARTS).fill_null(False), "part", "is not validation or test")
            table = table.having(table.rows.with_columns(part))
        rows = table.rows.filter(pl.struct(*table.titles).is_first_distinct())
        return cls(table.having(rows.collect().lazy()))

    @cached_property
    def digest(self) -> str:
        """Of what it says, in whichever format and order."""
        roles, content = sorted(self.table.titles), hashlib.sha256()
        for rows in self.table.rows.select(roles).sort(roles).collect().iter_slices():
            content.update(rows.write_ndjson().encode())
        return content.hexdigest()[:32]

    @cached_property
    def usual_count(self) -> int:
        lists = self.table.rows.group_by(role for role in self.table.titles if role != "item").len()
        return int(lists.select(pl.col("len").median()).collect().item())

    def negatives(self, files: SplitFiles, part: Part) -> Candidates:
        """For each query. One that the split does not have gets a number past its items."""
        table, queries = self.table, files.split.queries[part]
        asked = files.query_ids(part).with_row_index("asked")
        rows = table.rows.filter(part=part) if "part" in table.titles else table.rows
        rows = rows.join(asked.lazy(), [one for one in ("user", "query") if one in table.titles])
        ids = files.items["id"]
        index = pl.col("item").replace_strict(ids, pl.Series(np.arange(len(ids))), default=len(ids))
        found = rows.select(ROW, "user", "item", "asked", index=index).sort("asked").collect()

        targets = pl.DataFrame({"asked": queries.query_of_target, "index": queries.targets})
        clashes = found.join(targets.cast(found[targets.columns].schema), targets.columns, "semi")
        for row, user, item, *_ in clashes.sort(ROW).head(1).rows():
            problem = (
                f"{shown(item)} is a {part} target of user {shown(user)}, so it is no negative"
            )
            advice = '. If the file is for the test alone, set part = "test"' * (part != "test")
            raise table.error(row, "item", problem + advice)
        counts = np.bincount(found["asked"].to_numpy(), minlength=len(queries))
        return Candidates(offsets_of(counts), found["index"].to_numpy())


def _opened(db: Database, path: Path, rule: CandidateRule) -> FileTable | None:
    name = str(rule.path)
    content, inner_name = unpacked(path, name, db.scratch / "negatives.unpacked")
    by_ending = SUFFIXES.get(suffix_of(inner_name), "sequences")
    if (rule.format or by_ending) not in ("sequences", "pairs"):
        return read_table(db, path, name, rule, _COLUMNS, db.scratch)
    text = plain_copy(content, name, rule.encoding, db.scratch / "negatives.txt")
    rows = numbered_sequences(text, name).rename({"line": ROW})
    return FileTable(name, rows, {"user": "user", "item": "item"}, lambda row: f"line {row}")
