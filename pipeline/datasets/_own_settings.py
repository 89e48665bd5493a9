"""The tables inside a `[[datasets]]` table that has a `path` or `parts`."""

import re
from datetime import date, datetime
from importlib.util import find_spec
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, StrictBool, StrictInt, StrictStr, model_validator

from pipeline.config import Config
from pipeline.data.reading import Column, Dialect, TimeFormat

Text = Annotated[str, Field(min_length=1)]
Value = StrictStr | StrictBool | StrictInt
Values = Value | Annotated[tuple[Value, ...], Field(min_length=1)]


class Columns(Config):
    """User, item and time are looked for under their usual names. `time = false`: there is none."""

    user: Column | None = None
    item: Column | None = None
    time: Column | StrictBool | tuple[Column, Column] | None = None
    kind: Column | None = None
    session: Column | None = None
    values: tuple[Column, ...] = ()

    @model_validator(mode="after")
    def _are_consistent(self) -> Self:
        if self.time is True:
            raise ValueError("time takes a column, or false if the rows are in order of time")
        times = self.time if isinstance(self.time, tuple) else [self.time]
        main = [column for column in (self.user, self.item, *times) if column is not False]
        if any(column and main.count(column) > 1 for column in main):
            raise ValueError("user, item and time must be different columns")
        others = filter(None, (self.kind, self.session, *self.values))
        if len({isinstance(column, int) for column in (*main, *others)}) > 1:
            raise ValueError("for a file with no header, give every column by its place")
        return self


def _date_if_quoted(end: Any) -> Any:
    if not isinstance(end, str) or re.fullmatch(r"-?[\d.]+", end):
        return end
    try:
        return datetime.fromisoformat(end) if ":" in end else date.fromisoformat(end)
    except ValueError:
        raise ValueError(f'expected a number or a date, not "{end}"') from None


End = Annotated[float | date | datetime | None, BeforeValidator(_date_if_quoted)]


class Condition(Config):
    min: End = None
    max: End = None
    prefix: Text | Annotated[tuple[Text, ...], Field(min_length=1)] | None = None
    other_than: Values | Condition | None = Field(None, alias="not")

    @property
    def is_range(self) -> bool:
        return (self.min, self.max) != (None, None)

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if len({isinstance(end, date) for end in (self.min, self.max) if end is not None}) > 1:
            raise ValueError("min and max must both be numbers, or both be dates")
        if isinstance(self.other_than, Condition) and self.other_than.is_range:
            raise ValueError("`not` takes values or a prefix, and no range")
        return self


def _no_fraction(rule: Any) -> Any:
    if isinstance(rule, float | date):
        raise ValueError(f'give a range, such as {{ min = {rule} }}, or the cell\'s text, "{rule}"')
    return rule


Rule = Annotated[Values | Condition, BeforeValidator(_no_fraction)]


class Parts(Config):
    """A ready-made split, in the order of time."""

    train: Text
    validation: Text | None = None
    test: Text


class Vectors(Dialect):
    """A table with a ready-made vector for each item."""

    path: Text
    column: Column
    item: Column | None = None


class Items(Dialect):
    """A table with a row for each item, or the files of events themselves."""

    path: Text | None = None
    item: Column | None = None
    title: Column | None = None
    attributes: tuple[Column, ...] = ()
    split_on: str | None = None
    text: tuple[Column, ...] = ()
    text_model: Text = "sentence-transformers/all-MiniLM-L6-v2"
    vectors: Vectors | None = None
    available: Column | None = None
    since: Column | None = None
    time_format: TimeFormat | None = None  # Of `since`.

    @model_validator(mode="after")
    def _can_be_read(self) -> Self:
        if not self.path and not (self.vectors and self.model_fields_set == {"vectors"}):
            raise ValueError('needs path = "...", unless it has only `vectors`')
        if "text_model" in self.model_fields_set and not self.text:
            raise ValueError('text_model needs the columns to embed: text = ["..."]')
        if self.text and not find_spec("sentence_transformers"):
            raise ValueError(
                "`text` needs sentence-transformers. In seqbench's clone, run: "
                "pip install --constraint constraints.txt '.[text]' (the extra seqbench[text])"
            )
        return self
