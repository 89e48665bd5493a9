"""What a benchmark's people have been told, and what they have yet to be.

It is one object in the store, changed by compare-and-swap, so of all the tries, tasks and machines
that know a piece of news, one sends it.
"""

import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from pydantic import BaseModel, ValidationError

from pipeline.errors import UnavailableError
from pipeline.publishing.alerts.wording import Message, News, compose
from pipeline.publishing.announced import Alias, Announced
from pipeline.publishing.bulletin import NO_CHAMPION
from pipeline.store.names import slug
from pipeline.store.objects import Objects

# Under a week, so that a weekly run that starts a little early still tells its failure.
QUIET = timedelta(days=6)
_TIME_TO_SEND = timedelta(minutes=10)  # After which the sender is taken to have been killed.


class Letter(BaseModel):
    news: News
    held: bool = False  # It waits for the rest of its backfill.
    sender: str | None = None
    claimed: datetime | None = None
    is_sent: bool = False

    def is_free(self, now: datetime) -> bool:
        return not self.is_sent and not (self.claimed and now - self.claimed < _TIME_TO_SEND)


class Letters(BaseModel):
    letters: list[Letter] = []
    aliases: list[Alias] = []  # As they were at the last look.


class Outbox:
    def __init__(self, store: Objects, benchmark: str) -> None:
        self._store, self._benchmark = store, benchmark
        self._name = f"alerts/{slug(benchmark)}.json"

    def add(self, failures: Sequence[News], held: bool = False) -> None:
        """All but those that are known, on the same date, from the last few days."""

        def change(box: Letters) -> None:
            known = {(one.news.date, one.news.gist) for one in box.letters}
            fresh = (one for one in failures if (one.date, one.gist) not in known)
            box.letters += [Letter(news=one, held=held) for one in fresh]

        self._update(change)

    def forget(self, dates: Sequence[str]) -> None:
        """These have run without a fault, so their next one is news."""

        def change(box: Letters) -> None:
            box.letters = [
                one
                for one in box.letters
                if one.news.date not in dates or not (one.is_sent or one.held)
            ]

        self._update(change)

    def notice(self, announced: Announced) -> None:
        def change(box: Letters) -> None:
            for news in _champion_news(box.aliases, announced):
                # One that is still unsent is out of date.
                box.letters = [one for one in box.letters if not _is_about(one.news, news)]
                box.letters.append(Letter(news=news))
            box.aliases = announced.aliases

        if announced.link:  # Or nothing is known of the aliases.
            self._update(change)

    def flush(self, send: Callable[[Message], bool]) -> None:
        """Sends all that is unsent as one message. If no receiver takes it, it stays."""
        sender, now = uuid.uuid4().hex, datetime.now(UTC)

        def claim(box: Letters) -> list[News]:
            due = [one for one in box.letters if one.is_free(now)]
            for one in due:
                one.sender, one.claimed, one.held = sender, now, False
            return [one.news for one in due]

        def settle(box: Letters) -> None:
            for one in box.letters:
                if one.sender == sender:
                    one.is_sent, one.claimed = was_taken, now if was_taken else None

        if news := self._update(claim):
            was_taken = send(compose(self._benchmark, news))
            with suppress(UnavailableError):  # At worst, it is sent again once the claim is old.
                self._update(settle)

    def _update[Answer](self, change: Callable[[Letters], Answer]) -> Answer:
        stored = self._store.read(self._name) or b""
        while True:
            box = Letters()
            with suppress(ValidationError):  # Absent, or damaged: at worst, a message is repeated.
                box = Letters.model_validate_json(stored)
            before, oldest = box.model_copy(deep=True), datetime.now(UTC) - QUIET
            box.letters = [
                one
                for one in box.letters
                if not (one.is_sent and one.claimed and one.claimed < oldest)
            ]
            answer = change(box)
            new = box.model_dump_json().encode()
            if box == before or (stored := self._store.swap(self._name, stored, new)) == new:
                return answer


def _champion_news(earlier: Sequence[Alias], announced: Announced) -> Iterator[News]:
    """Newer weights or stock for the same model are routine, unless a person asked for them."""

    def news(alias: Alias, cause: str) -> News:
        subject = f"{alias.dataset} / {alias.protocol}"
        return News(kind="champion", subject=subject, cause=cause, link=announced.link)

    for alias in announced.aliases:
        change = alias.change_since(earlier)
        if change in ("first", "model", "rollback") or (change == "renewal" and alias.by_hand):
            yield news(alias, alias.reason)
    uris = {alias.uri for alias in announced.aliases}
    yield from (news(alias, NO_CHAMPION) for alias in earlier if alias.uri not in uris)


def _is_about(one: News, other: News) -> bool:
    return (one.kind, one.subject) == (other.kind, other.subject)
