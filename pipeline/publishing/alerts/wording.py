"""Pieces of news, and the one short message that tells them all."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from pipeline.store import keys
from pipeline.store.result import grouped

_MOST_FAILURES = 4
_LONGEST_LINE = 400
_FIGURE = re.compile(r"\W*\d")


class News(BaseModel, frozen=True):
    kind: Literal["run", "gate", "file", "champion"]  # Of the first three, what has failed.
    subject: str  # A step, or a split.
    cause: str
    date: str = ""
    link: str | None = None
    is_retried: bool = False

    @property
    def gist(self) -> str:
        """Equal for one fault in any step, whatever its figures, times and temporary files."""
        subject = "" if self.kind == "run" else self.subject
        words = [word for word in self.cause.split() if not ("/" in word or _FIGURE.match(word))]
        return keys.digest([self.kind, subject, words])


@dataclass(frozen=True)
class Message:
    title: str
    body: str
    is_failure: bool


def compose(benchmark: str, news: Sequence[News]) -> Message:
    """A fault that many steps or dates share gets one line."""
    champions = [one for one in news if one.kind == "champion"]
    failures = sorted((one for one in news if one.kind != "champion"), key=lambda one: one.date)
    faults = grouped(reversed(failures), lambda one: one.gist)
    lines = [_line(same) for same in faults[:_MOST_FAILURES]]
    if left := faults[_MOST_FAILURES:]:
        lines.append(f"And {len(left)} more.")
    lines += [_line([one]) for one in champions]
    headlines = [_headline(failures)] if failures else []
    headlines += ["a new champion"] if champions else []
    link = next((one.link for one in [*reversed(failures), *champions] if one.link), None)
    return Message(
        title=_plain(f"{benchmark}: {'; '.join(headlines)}"),
        body="\n".join(filter(None, [*lines, link])),
        is_failure=bool(failures),
    )


def _headline(failures: Sequence[News]) -> str:
    kinds, dates = {one.kind for one in failures}, {one.date for one in failures}
    if kinds == {"file"}:
        return "a benchmark file is broken"
    what = "the gate failed" if kinds == {"gate"} else "the run failed"
    if all(one.is_retried for one in failures):
        what = "Airflow keeps retrying the run"
    if len(dates) > 1:
        return f"{what} for {len(dates)} dates"
    return f"{what} for {failures[0].date}" if failures[0].date else what


def _line(same: Sequence[News]) -> str:
    """Of the latest date."""
    one, dates = same[0], {one.date for one in same}
    others = [_more(len(dates) - 1, "date")] if len(dates) > 1 else []
    if len(subjects := {one.subject for one in same}) > 1:
        others.append(_more(len(subjects) - 1, "step"))
    head = ", ".join(filter(None, [one.date, one.subject]))
    head += f" (and {', '.join(others)})" if others else ""
    line = _plain(f"{head}: {one.cause}" if head else one.cause)
    return line if len(line) <= _LONGEST_LINE else line[: _LONGEST_LINE - 3] + "..."


def _more(count: int, noun: str) -> str:
    return f"{count} more {noun}{'s' * (count > 1)}"


def _plain(text: str) -> str:
    """Apprise escapes markup for each service, but lets an `@everyone` in the data call people."""
    text = "".join(one if one.isprintable() else " " for one in text)
    return " ".join(text.split()).replace("@", "@\N{ZERO WIDTH SPACE}")
