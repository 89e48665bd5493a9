"""The settings that a search may choose: the model's own space, or the file's in its place."""

import itertools
import json
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Annotated, Any, Self

from pydantic import AfterValidator, model_validator
from pydantic_core import to_jsonable_python

from pipeline.config import Config
from pipeline.config.errors import ConfigError
from pipeline.errors import SeqbenchError, unknown_name
from pipeline.training.settings import Between

MOST_CORNERS = 2000

Point = dict[str, Any]  # A value for each searched setting.


class Range(Config):
    low: int | float
    high: int | float
    log: bool = False

    @model_validator(mode="after")
    def _can_be_drawn_from(self) -> Self:
        if self.low > self.high:
            raise ValueError("low must not be above high")
        if self.log and self.low <= 0:
            raise ValueError("with log = true, low must be above 0")
        return self


def _distinct(choices: tuple[Any, ...]) -> tuple[Any, ...]:
    if not choices:
        raise ValueError("give at least one choice")
    plain = to_jsonable_python(choices)  # As they come back from an earlier trial's output.
    return tuple(one for place, one in enumerate(plain) if one not in plain[:place])


Axis = Annotated[tuple[Any, ...], AfterValidator(_distinct)] | Range


class _Declared(Config):
    search_space: dict[str, Axis]


@dataclass(frozen=True)
class Space:
    """A range's ends are integers exactly if its setting takes only whole numbers."""

    axes: dict[str, Axis]
    first: Point  # The first trial's.

    @property
    def corner_count(self) -> int:
        return math.prod(len(_ends(axis)) for axis in self.axes.values())

    def corners(self) -> Iterator[Point]:
        """The first trial, each choice or range's end put into it, then their combinations."""
        ends = {key: _ends(axis) for key, axis in self.axes.items()}
        yield self.first
        yield from (self.first | {key: one} for key, values in ends.items() for one in values)
        yield from itertools.islice(_combinations(ends), MOST_CORNERS)


def nearest(axes: dict[str, Axis], point: Point) -> Point:
    return {key: _nearest_value(axis, point.get(key)) for key, axis in axes.items()}


def all_points(axes: dict[str, Axis]) -> Iterator[Point] | None:
    """None if a range has fractions, or too many whole numbers to go through."""
    values: dict[str, Sequence[Any]] = {}
    for key, axis in axes.items():
        if not isinstance(axis, Range):
            values[key] = axis
        elif isinstance(axis.low, int) and axis.high - axis.low < MOST_CORNERS:
            values[key] = range(axis.low, int(axis.high) + 1)
        else:
            return None
    return _combinations(values)


def own_space(kind: type[Config], fixed: Point, declared: Any, where: str) -> Space:
    """A class's `search_space`. Its first trial is the defaults, even if they lie outside it."""
    if isinstance(declared, dict):
        declared = {
            key: asdict(axis) if isinstance(axis, Between) else axis
            for key, axis in declared.items()
            if key not in fixed
        }
    axes = _Declared.parse({"search_space": declared}, where).search_space
    defaults = kind.parse(fixed, where).model_dump(mode="json", by_alias=True)
    space = _checked(kind, fixed, axes, defaults, where)
    return Space(space.axes, {key: defaults[key] for key in space.axes})


def given_space(kind: type[Config], fixed: Point, axes: dict[str, Axis], where: str) -> Space:
    """The file's. No trial leaves it, so the first is as near to the defaults as it allows."""
    defaults = kind.model_construct().model_dump(mode="json", by_alias=True, warnings=False)
    return _checked(kind, fixed, axes, defaults, where)


def valid_configs(
    kind: type[Config],
    fixed: Point,
    points: Iterable[Point],
    where: str,
    beside: Iterable[str] = (),
) -> Iterator[Config]:
    """Settings may depend on each other, so `fixed` is refused only if no point suits it."""
    refusals, found = [], False
    for point in points:
        try:
            yield kind.parse(point | fixed, where, beside)
            found = True
        except ConfigError as refusal:
            refusals.append(refusal)
    if not found:
        raise refusals[0]


def _checked(
    kind: type[Config], fixed: Point, axes: dict[str, Axis], defaults: Point, where: str
) -> Space:
    for key in sorted(axes.keys() - kind.key_names()):
        unknown = unknown_name("setting", key, kind.key_names())
        raise SeqbenchError(f"{where}: search_space: {unknown}")
    # Sorted, as the order of the keys would change what is drawn.
    axes = dict(sorted(axes.items()))
    rough = Space(axes, nearest(axes, defaults))
    next(valid_configs(kind, fixed, rough.corners(), where))

    def as_read(key: str, value: Any) -> Any:
        place = f"{where}, with {key} = {json.dumps(value)} from its search_space"
        config = next(valid_configs(kind, fixed | {key: value}, rough.corners(), place))
        return config.model_dump(mode="json", by_alias=True)[key]

    typed: dict[str, Axis] = {}
    for key, axis in axes.items():
        values = [as_read(key, value) for value in _ends(axis)]
        if not isinstance(axis, Range):
            typed[key] = axis
        elif all(map(_is_number, values)):
            number = int if all(isinstance(value, int) for value in values) else float
            typed[key] = Range(low=number(axis.low), high=number(axis.high), log=axis.log)
        else:
            raise SeqbenchError(f"{where}: search_space: {key} is no number; list its choices")
    return Space(typed, nearest(typed, defaults))


def _ends(axis: Axis) -> Sequence[Any]:
    return (axis.low, axis.high) if isinstance(axis, Range) else axis


def _combinations(values: dict[str, Sequence[Any]]) -> Iterator[Point]:
    return (dict(zip(values, one, strict=True)) for one in itertools.product(*values.values()))


def _nearest_value(axis: Axis, value: Any) -> Any:
    if isinstance(axis, Range):
        return min(max(value, axis.low), axis.high) if _is_number(value) else axis.low
    if value in axis:
        return axis[axis.index(value)]
    numbers = list(filter(_is_number, axis)) if _is_number(value) else []
    return min(numbers, key=lambda one: abs(one - value), default=axis[0])


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)
