"""The errors users are meant to read, and the helpers that word an unknown name."""

from collections.abc import Iterable
from difflib import get_close_matches

KEYED = False


class SeqbenchError(Exception):
    """Bad settings or bad data: shown without a traceback and never retried."""


class NotEnoughDataError(SeqbenchError):
    """Too few events are left to train and test on."""


class DamagedError(SeqbenchError):
    """A stored output is not what its manifest says. It was discarded, so a rerun makes it anew."""

    def __init__(self, message: str, ref: str) -> None:
        super().__init__(message, ref)  # Both, so that it can be sent between processes.
        self.ref = ref

    def __str__(self) -> str:
        return str(self.args[0])


class UnavailableError(Exception):
    """A host or service could not be reached: shown without a traceback, worth a retry."""


def did_you_mean(name: str, valid: Iterable[str]) -> str:
    """A sentence after a space, if a valid name is spelt alike or one holds the other."""
    wanted, names = name.lower(), {one.lower(): one for one in sorted(valid)}
    nearest = get_close_matches(wanted, names, n=1, cutoff=0.65) or [
        one for one in names if min(len(one), len(wanted)) > 2 and (one in wanted or wanted in one)
    ]
    return f" Did you mean '{names[nearest[0]]}'?" if nearest else ""


def unknown_name(kind: str, name: str, valid: Iterable[str]) -> str:
    names = sorted(valid)
    if not names:
        return f"unknown {kind} '{name}'; there are none to choose from"
    return f"unknown {kind} '{name}'.{did_you_mean(name, names)} Valid: {', '.join(names)}"


def reason(error: BaseException) -> str:
    """For a line of output: any error but ours is named by its class."""
    if isinstance(error, SeqbenchError | UnavailableError):
        return str(error)
    return f"{type(error).__name__}: {error}"
