"""Reads users' own tables (events, items, lists) as text, and says where a fault lies.

This module holds only the settings, so that planning imports nothing heavy.
"""

import re
from pathlib import PurePosixPath
from typing import Annotated, Literal
from zoneinfo import available_timezones

from pydantic import AfterValidator, Field, StrictInt, StrictStr

from pipeline.config import Config

Format = Literal["csv", "parquet", "jsonl", "recbole", "pairs", "sequences"]
# A name in the header, or a place from 1 in a file that has no header.
Column = Annotated[StrictStr, Field(min_length=1)] | Annotated[StrictInt, Field(ge=1)]

SUFFIXES: dict[str, Format] = {
    **dict.fromkeys((".csv", ".tsv", ".tab"), "csv"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys((".inter", ".item"), "recbole"),
}
UNITS = {"seconds": 10**9, "milliseconds": 10**6, "microseconds": 10**3, "nanoseconds": 1}


def suffix_of(name: str) -> str:
    """That of the content: `.csv` for `events.CSV.gz`."""
    return PurePosixPath(re.sub(r"\.(gz|bz2|xz|zstd?|zip)$", "", name.lower())).suffix


def _known_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        raise ValueError(f"'{name}' is no encoding; try utf-8, utf-16 or cp1252") from None
    return name


def _known_time_format(text: str) -> str:
    names = [*UNITS, "day-first", "month-first", "spreadsheet"]
    if "%" not in text and text not in names:
        raise ValueError(f'give a pattern such as "%d/%m/%Y %H:%M", or one of {", ".join(names)}')
    return text


def _known_zone(zone: str) -> str:
    if zone not in available_timezones() | {"UTC"}:
        raise ValueError(f"'{zone}' is no time zone; write it like Europe/Berlin")
    return zone


TimeFormat = Annotated[str, AfterValidator(_known_time_format)]
TimeZone = Annotated[str, AfterValidator(_known_zone)]


class Dialect(Config):
    """How a file is written. What is left out follows from its name and its header."""

    format: Format | None = None
    separator: Annotated[str, Field(pattern=r'^[^"\r\n]{1,4}$')] | None = None
    quote: Annotated[str, Field(pattern=r"^[!-~]?$")] | None = None
    encoding: Annotated[str, AfterValidator(_known_encoding)] = "utf-8"

    def format_of(self, name: str) -> Format:
        return self.format or SUFFIXES.get(suffix_of(name), "csv")
