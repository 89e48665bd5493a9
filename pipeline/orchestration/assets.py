"""The Airflow assets of a benchmark: those that wake it, and those that it emits."""

from typing import Any

from airflow.sdk import (
    Asset,
    AssetAny,
    AssetOrTimeSchedule,
    AssetTriggeredTimetable,
    CronTriggerTimetable,
)

from pipeline.definition.benchmark import Benchmark
from pipeline.errors import SeqbenchError
from pipeline.publishing.announced import Alias, Announced
from pipeline.publishing.tracking.links import tracking_uri, without_secrets
from pipeline.settings import Settings
from pipeline.store.names import slug

_EVENTS_BACK = 20


def verdict_asset(benchmark: str) -> Asset:
    return Asset(f"seqbench/{slug(benchmark)}/verdict")


def champion_asset(benchmark: str) -> Asset:
    return Asset(f"seqbench/{slug(benchmark)}/champion", group="model")


def waking_assets(benchmark: Benchmark) -> list[Asset]:
    try:
        found = [Asset(one.name, one.uri or one.name) for one in benchmark.wake_on]
    except ValueError as error:
        raise SeqbenchError(f"wake_on: {error}") from None
    own = {verdict_asset(benchmark.name).name, champion_asset(benchmark.name).name}
    if loops := own.intersection(one.name for one in found):
        raise SeqbenchError(f"wake_on: {min(loops)} is its own asset, so it would wake itself")
    return found


def schedule_of(benchmark: Benchmark) -> Any:
    cron, waking = benchmark.schedule, waking_assets(benchmark)
    clock = CronTriggerTimetable(cron, timezone="UTC", run_immediately=True) if cron else None
    if not waking:
        return clock
    # A run reads all that has arrived, so events that pile up need only one.
    options: dict[str, Any] = {"assets": AssetAny(*waking), "batch_asset_events": True}
    if clock:
        return AssetOrTimeSchedule(timetable=clock, **options)
    return AssetTriggeredTimetable(**options)


def emit_if_changed(context: Any, benchmark: str, announced: Announced, settings: Settings) -> None:
    """For a task with the champion's asset as an inlet, and an alias as its only outlet.

    An alias lets a task succeed without an event. What has been emitted is asked of Airflow, which
    stores an event together with its task's success: so no crash loses one, or doubles it.
    """
    asset = champion_asset(benchmark)
    events = context["inlet_events"][asset].ascending(False).limit(_EVENTS_BACK)
    # One that a person has made by hand, to deploy again, has no champions.
    told: list[Any] = next(
        (one.extra["champions"] for one in events if "champions" in (one.extra or {})), []
    )
    earlier = [Alias.model_validate(one) for one in told]
    champions = [
        one.model_dump(mode="json") | {"change": one.change_since(earlier)}
        for one in announced.aliases
    ]
    if any(one["change"] != "unchanged" for one in champions):
        extra = {
            "benchmark": benchmark,
            "champions": champions,
            "tracking_uri": without_secrets(tracking_uri(settings)),
            "link": announced.link,
        }
        [alias] = context["task"].outlets
        context["outlet_events"][alias].add(asset, extra)
