"""The services that SEQBENCH_NOTIFY names. Their URLs hold tokens, so only places are ever said."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from pipeline import progress
from pipeline.publishing.alerts.wording import Message
from pipeline.settings import Settings

if TYPE_CHECKING:
    from apprise import Apprise

_SECONDS_TO_SEND = 30


def check_receivers(settings: Settings) -> None:
    """Warns of each mistyped URL, before there is anything to lose by it."""
    with _no_logs():
        list(_receivers(settings))


def send(settings: Settings, message: Message) -> bool:
    """Whether any receiver took it."""
    body, was_taken = message.body, False
    kind = "failure" if message.is_failure else "success"
    with _no_logs():
        for place, receiver in _receivers(settings):
            if receiver.notify(body, message.title, kind, "text", timeout=_SECONDS_TO_SEND):
                was_taken = True
            else:
                progress.say(f"SEQBENCH_NOTIFY: {place} did not take the message.", "yellow")
    return was_taken


def without_secrets_of(settings: Settings, text: str) -> str:
    """An error may quote an address, or the environment, and a message goes further than a log."""
    for url in _urls(settings):
        text = text.replace(url, "...")
    return re.sub(r"(?<=://)(?:\S*@)?([^\s?]*)(?:\?\S*)?", r"\1", text)


def _urls(settings: Settings) -> list[str]:
    text = settings.notify.get_secret_value() if settings.notify else ""
    # A URL may hold commas of its own.
    return list(filter(None, re.split(r"[,;]?\s+|[,;](?=\w+://)", text)))


def _receivers(settings: Settings) -> Iterator[tuple[str, Apprise]]:
    urls = _urls(settings)
    for number, url in enumerate(urls, 1):
        from apprise import Apprise

        place, receiver = f"URL {number} of {len(urls)}", Apprise()
        if receiver.add([url]):
            yield place, receiver
        else:
            progress.say(
                f"SEQBENCH_NOTIFY: {place} is not one that Apprise can use, and gets no message. "
                "Try it with `apprise --dry-run URL`.",
                "yellow",
            )


@contextmanager
def _no_logs() -> Iterator[None]:
    """Apprise logs a mistyped URL whole, and the libraries under it log paths with tokens."""
    before = logging.root.manager.disable
    # Also for a sender that was given up on, and ends later in its thread.
    logging.getLogger("apprise").disabled = True
    logging.disable()
    try:
        yield
    finally:
        logging.disable(before)
