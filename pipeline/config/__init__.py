"""The base of every typed setting, with errors that name the key at fault."""

from collections.abc import Iterable, Mapping
from datetime import UTC, date, datetime, time, timedelta
from typing import Annotated, Any, Self, overload

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    model_validator,
)
from pydantic_core import PydanticCustomError

from pipeline.config.errors import explained
from pipeline.errors import SeqbenchError, unknown_name


def as_utc(moment: datetime) -> datetime:
    """A time without an offset is UTC, whatever the machine's zone."""
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def nanoseconds(moment: datetime) -> int:
    return (as_utc(moment) - datetime.fromtimestamp(0, UTC)) // timedelta(microseconds=1) * 1000


def moment_of(nanoseconds: int) -> datetime:
    """To the second."""
    return datetime.fromtimestamp(nanoseconds // 10**9, UTC)


def _midnight_if_date(value: object) -> object:
    return datetime.combine(value, time()) if type(value) is date else value


Instant = Annotated[datetime, BeforeValidator(_midnight_if_date), AfterValidator(as_utc)]
Rate = Annotated[float, Field(ge=0, lt=1)]
Share = Annotated[float, Field(gt=0, lt=1)]
Weight = Annotated[float, Field(ge=0, le=1)]


Moment = str | date | datetime


def listed[One: (str, int)](given: One | Iterable[One] | None) -> list[One]:
    """For Python callers, who may give one name or number in place of a list."""
    if given is None:
        return []
    return [given] if isinstance(given, str | int) else list(given)


@overload
def parse_moment(moment: Moment) -> datetime: ...
@overload
def parse_moment(moment: None) -> None: ...
def parse_moment(moment: Moment | None) -> datetime | None:
    """Only None is no time. Empty text, as from an unset shell variable, is refused."""
    if moment is None:
        return None
    try:
        return TypeAdapter(Instant).validate_python(
            datetime.fromisoformat(moment) if isinstance(moment, str) else moment
        )
    except ValueError:
        raise SeqbenchError(
            f"'{moment}' is not a time; write it like 2024-03-01 or 2024-03-01T12:00:00+01:00"
        ) from None


def past_moment(moment: Moment | None) -> datetime | None:
    """For a result's date. A day's grace lets anyone name today, whatever their zone."""
    if (date := parse_moment(moment)) and date > datetime.now(UTC) + timedelta(days=1):
        raise SeqbenchError(
            f"as of {show_date(date)} is in the future; leave it out to use all events so far"
        )
    return date


class Config(BaseModel):
    """Frozen settings that refuse unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any, info: ValidationInfo) -> Any:
        if isinstance(values, Mapping):
            outermost, beside = info.context or (None, ())
            own = cls.key_names()
            valid = {*own, *(beside if cls is outermost else ())}
            for key in values:
                if key not in own:
                    facts = {"key": key, "message": unknown_name("key", key, valid - {key})}
                    raise PydanticCustomError("unknown_key", "{message}", facts)
        return values

    @classmethod
    def key_names(cls) -> set[str]:
        return {field.alias or name for name, field in cls.model_fields.items()}

    @classmethod
    def parse(cls, values: Mapping[str, Any], where: str, beside: Iterable[str] = ()) -> Self:
        """`beside` are the table's keys that are read elsewhere, to offer for a misspelt one."""
        try:
            return cls.model_validate(values, context=(cls, beside))
        except ValidationError as error:
            raise explained(error, values, where) from None


def show_date(date: datetime) -> str:
    return f"{date:%Y-%m-%d}" if date.time() == time() else f"{date:%Y-%m-%dT%H:%M}"
