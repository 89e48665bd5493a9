"""The errors users are meant to read, and how an unknown name or any other error is worded."""

import inspect
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from difflib import get_close_matches
from pathlib import Path
from types import TracebackType

KEYED = False

USERS_PACKAGES: set[str] = set()  # The top-level modules that own plug-ins were imported from.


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


_READABLE = (SeqbenchError, UnavailableError)
# No fault of whichever class was at work.
_CIRCUMSTANCES = (UnavailableError, DamagedError, NotEnoughDataError, OSError, MemoryError)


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
    """For a line of output: the place in users' code first, and any error but ours by its class."""
    text = str(error) if isinstance(error, _READABLE) else f"{type(error).__name__}: {error}"
    place = _users_place(error)
    return text if not place or text.startswith(place) else f"{place}: {text}"


def describe(error: Exception) -> str:
    """Our own errors speak for themselves; any other needs its traceback."""
    if isinstance(error, _READABLE):
        return reason(error)
    theirs = next(filter(_is_in_users_code, _calls(error)), error.__traceback__)
    lines = traceback.format_exception(type(error), error, theirs)
    return "".join([f"{reason(error)}\n", *lines] if _users_place(error) else lines).rstrip()


@contextmanager
def running_users_code() -> Iterator[None]:
    """For checks before any step, where no runner is there to word what users' code raises."""
    try:
        yield
    except Exception as error:
        if isinstance(error, _READABLE) or not _users_place(error):
            raise
        raise SeqbenchError(reason(error)) from error


def _users_place(error: BaseException) -> str | None:
    """The last of users' lines on the way to the error, or else the class that was at work."""
    if isinstance(error, SyntaxError) and error.filename and Path(error.filename).is_file():
        return f"{error.filename}, line {error.lineno}"
    cause = error.__cause__ if isinstance(error, SeqbenchError) else None
    if cause and (place := _users_place(cause)):
        return place
    for call in filter(_is_in_users_code, reversed(_calls(error))):
        code = call.tb_frame.f_code
        inside = "" if code.co_name == "<module>" else f", in {code.co_qualname}"
        return f"{code.co_filename}, line {call.tb_lineno}{inside}"
    return None if isinstance(error, _CIRCUMSTANCES) else _class_at_work(error)


def _class_at_work(error: BaseException) -> str | None:
    """A backward pass, or a result of the wrong shape, fails after users' code has returned."""
    for call in reversed(_calls(error)):
        kinds = (kind for value in call.tb_frame.f_locals.values() for kind in type(value).__mro__)
        for kind in filter(lambda kind: _is_users(kind.__module__), kinds):
            with suppress(OSError, TypeError):  # A class that no `class` statement made.
                line = inspect.getsourcelines(kind)[1]
                return f"{inspect.getfile(kind)}, line {line}, while running {kind.__name__}"
    return None


def _calls(error: BaseException) -> list[TracebackType]:
    """The outermost first."""
    calls, call = [], error.__traceback__
    while call:
        calls.append(call)
        call = call.tb_next
    return calls


def _is_in_users_code(call: TracebackType) -> bool:
    return _is_users(call.tb_frame.f_globals.get("__name__"))


def _is_users(module: object) -> bool:
    return str(module).partition(".")[0] in USERS_PACKAGES
