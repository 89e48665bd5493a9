"""The keys of a benchmark file that say when it runs, and the dates that follow from them."""

import re
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

from croniter import CroniterError, croniter
from pydantic import AfterValidator, BeforeValidator, Field

from pipeline.config import Config
from pipeline.errors import SeqbenchError

MAX_DATES = 1000
_DRAWN_FIELD = re.compile(r"(?<![a-z])[rh](?![a-z])", re.IGNORECASE)
_PRESETS = {
    "hourly": "0 * * * *",
    "daily": "0 0 * * *",
    "weekly": "0 0 * * 0",
    "monthly": "0 0 1 * *",
    "quarterly": "0 0 1 */3 *",
    "yearly": "0 0 1 1 *",
}


def _as_cron(schedule: str) -> str:
    cron = _PRESETS.get(schedule.strip().lower().removeprefix("@"), " ".join(schedule.split()))
    if _DRAWN_FIELD.search(cron):
        raise ValueError(
            f"'{schedule}' has a random or hashed field (R or H); a benchmark needs fixed dates, "
            "such as '0 3 * * 1'"
        )
    if len(cron.split()) != 5 or not croniter.is_valid(cron):
        raise ValueError(
            f"'{schedule}' is neither five cron fields, such as '0 3 * * 1', "
            f"nor one of {', '.join(_PRESETS)}"
        )
    try:
        croniter(cron).get_next()
    except CroniterError:
        raise ValueError(f"'{schedule}' names no day that exists") from None
    return cron


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("an asset's name or URI cannot be blank")
    return text


_AssetText = Annotated[str, AfterValidator(_not_blank)]


class WakingAsset(Config):
    """As the DAG that emits it has it. Airflow takes the name for a missing URI."""

    name: _AssetText
    uri: _AssetText | None = None


def _as_assets(given: Any) -> list[Any]:
    assets = given if isinstance(given, list | tuple) else [given]
    return [{"name": one} if isinstance(one, str) else one for one in assets]


class Scheduling(Config):
    schedule: Annotated[str, AfterValidator(_as_cron)] | None = None
    wake_on: Annotated[tuple[WakingAsset, ...], BeforeValidator(_as_assets)] = ()
    rerun_dates: Annotated[int, Field(ge=0, le=MAX_DATES)] = 12
    retries: Annotated[int, Field(ge=0, le=100)] = 3
    timeout_hours: Annotated[float, Field(gt=0, le=168)] = 12


def latest_date(cron: str, moment: datetime) -> datetime:
    """The schedule's last date in UTC that is not after `moment`."""
    after = moment.astimezone(UTC).replace(microsecond=0) + timedelta(seconds=1)
    return croniter(cron, after).get_prev(datetime)


def dates_between(cron: str, first: datetime, last: datetime) -> list[datetime]:
    """The schedule's past dates in UTC, both ends included, as Airflow's backfill counts them."""
    ticks, dates = croniter(cron, first - timedelta(microseconds=1)), list[datetime]()
    while (tick := ticks.get_next(datetime)) <= min(last, datetime.now(UTC)):
        dates.append(tick)
        if len(dates) > MAX_DATES:
            raise SeqbenchError(f"that is more than {MAX_DATES:,} dates; choose a shorter period")
    return dates
