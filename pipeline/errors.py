"""The errors users are meant to read, and the helper that words an unknown name."""

from collections.abc import Iterable
from difflib import get_close_matches


class SeqbenchError(Exception):
    """Bad settings or bad data: shown without a traceback and never retried."""


class NotEnoughDataError(SeqbenchError):
    """Too few events are left to train and test on."""


class UnavailableError(Exception):
    """A host or service could not be reached: shown without a traceback, worth a retry."""


def unknown_name(kind: str, name: str, valid: Iterable[str]) -> str:
    names = sorted(valid)
    if not names:
        return f"unknown {kind} '{name}'; there are none to choose from"
    nearest = get_close_matches(name.lower(), names, n=1, cutoff=0.4)
    hint = f" Did you mean '{nearest[0]}'?" if nearest else ""
    return f"unknown {kind} '{name}'.{hint} Valid: {', '.join(names)}"
