"""Words pydantic's errors in the terms of a TOML file, with one line for each fault."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from pipeline.errors import SeqbenchError

KEYED = False

_Place = tuple[str | int, ...]
_LIST = "a list"
_EXPECTED = {
    "bool_parsing": "true or false",
    "bool_type": "true or false",
    "dict_type": "a table",
    "float_parsing": "a number",
    "float_type": "a number",
    "int_from_float": "a whole number",
    "int_parsing": "a whole number",
    "int_type": "a whole number",
    "list_type": _LIST,
    "model_type": "a table",
    "string_type": "text in quotes",
    "tuple_type": _LIST,
}


class ConfigError(SeqbenchError):
    """Settings that were refused."""

    unknown_keys: frozenset[str] = frozenset()


def explained(error: ValidationError, values: Mapping[str, Any], where: str) -> ConfigError:
    by_place: dict[_Place, list[ErrorDetails]] = {}
    for problem in error.errors():
        by_place.setdefault(_place_of(problem, values), []).append(problem)
    # A union fails once for each member; the one that got furthest is the one that was meant.
    outer = {place[:length] for place in by_place for length in range(len(place))}
    refusal = ConfigError(
        "\n".join(
            ": ".join([where, *map(_shown, place), _message(place, problems)])
            for place, problems in by_place.items()
            if place not in outer
        )
    )
    refusal.unknown_keys = frozenset(
        problem["ctx"]["key"] for problem in error.errors() if problem["type"] == "unknown_key"
    )
    return refusal


def _place_of(problem: ErrorDetails, value: Any) -> _Place:
    """Its location without the names of a union's members, which are no part of the input."""
    place = []
    for step in problem["loc"]:
        in_table = isinstance(value, Mapping) and step in value
        if in_table or (isinstance(value, list | tuple) and step in range(len(value))):
            place.append(step)
            value = value[step]
    return (*place, problem["loc"][-1]) if problem["type"] == "missing" else tuple(place)


def _shown(step: str | int) -> str:
    return f"number {step + 1}" if isinstance(step, int) else step


def _message(place: _Place, problems: Sequence[ErrorDetails]) -> str:
    if others := [problem["msg"] for problem in problems if problem["type"] not in _EXPECTED]:
        return "; ".join(dict.fromkeys(one.removeprefix("Value error, ") for one in others))
    kinds = list(dict.fromkeys(_EXPECTED[problem["type"]] for problem in problems))
    given = problems[0]["input"]
    if isinstance(given, Mapping):
        heading = kinds == [_LIST] and len(place) == 1
        advice = f"; head each of its tables [[{place[0]}]]" if heading else ""
        return f"expected {' or '.join(kinds)}, not a table{advice}"
    text = json.dumps(given, ensure_ascii=False, default=str)
    if kinds == [_LIST]:
        return f"expected a list, such as [{text}]"
    return f"expected {' or '.join(kinds)}, not {text}"
