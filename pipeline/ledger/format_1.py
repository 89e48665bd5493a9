"""Turns what a store of format 1 knew of past runs into facts. Its own files stay as they are.

It kept each run's results in `history/`, the data that each date saw in `seen/`, and each step's
last output in `latest/`.
"""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

from pydantic import BaseModel, TypeAdapter, ValidationError

from pipeline.errors import SeqbenchError
from pipeline.ledger.current import editions
from pipeline.ledger.facts import Fact, Record, Round, Sighting, deciding_figures
from pipeline.metrics import metric_name
from pipeline.store import keys
from pipeline.store.names import slug
from pipeline.store.outputs import Output, Store
from pipeline.store.result import FOR_LISTS, Cell, grouped, rules_of

_DATE = "%Y%m%dT%H%M%S.%f%z"


class _Line(BaseModel):
    cell: Cell
    ref: str
    identity: str
    fingerprint: str
    variant: str
    metrics: dict[str, dict[str, float]]
    recorded: datetime


_LINES = TypeAdapter(list[_Line])


def benchmarks(store: Store, converted: Iterable[str]) -> set[str]:
    """The names of those with a history, but for those in `converted`."""
    names = {keys.digest(name): name for name in converted}
    known = set(names.values())
    for entry in store.listing("history"):
        if (folder := entry["path"].split("/")[1]) not in names:
            for line in _lines(store, entry["path"])[:1]:
                names[folder] = line.cell.benchmark
    return set(names.values()) - known


def facts(store: Store, benchmark: str) -> list[Fact]:
    files = store.listing(f"history/{keys.digest(benchmark)}")
    runs = [lines for entry in files if (lines := _lines(store, entry["path"]))]
    runs.sort(key=lambda lines: lines[0].recorded)
    splits = (one for lines in runs for one in grouped(lines, lambda line: line.cell.entrant[:2]))
    latest = _latest_outputs(store, benchmark) if runs else {}
    rounds = [_round(store, lines) for lines in splits]
    by_place = grouped(rounds, lambda one: one.place)
    wholes = [whole for own in by_place for whole in _wholes(own, latest)]
    return [*rounds, *wholes, *_sightings(store, benchmark)]


def _lines(store: Store, name: str) -> list[_Line]:
    try:
        return _LINES.validate_json(store.read(name) or b"")
    except ValidationError:
        raise SeqbenchError(
            f"the record {store.location}/{name} is damaged. Restore it from a backup, or delete "
            "it; `seqbench status` then shows which date to run again"
        ) from None


def _latest_outputs(store: Store, benchmark: str) -> dict[datetime | None, list[Output]]:
    outputs: dict[datetime | None, list[Output]] = {}
    for entry in store.listing(f"latest/{slug(benchmark)}"):
        stamp = entry["path"].split("/")[2]
        date = None if stamp == "undated" else datetime.strptime(stamp, _DATE)
        if output := store.find((store.read(entry["path"]) or b"").decode()):
            outputs.setdefault(date, []).append(output)
    return outputs


def _round(store: Store, lines: list[_Line]) -> Round:
    """Whether a run was narrowed is not known, so its results only add up."""
    first = lines[0]
    as_of = datetime.fromisoformat(first.cell.as_of) if first.cell.as_of else None
    output = store.find(first.ref)
    split = store.find(output.recipe["refs"]["split"]) if output else None
    metric = metric_name(split.info["protocol"]["select_by"]) if split else FOR_LISTS
    return Round(
        dataset=first.cell.dataset,
        protocol=first.cell.protocol,
        as_of=as_of,
        folder=None,
        metric=metric,
        sign=1,
        fingerprint=first.fingerprint,
        rules=rules_of(split) if split else {},
        at=first.recorded,
        recorded=first.recorded,
        whole=False,
        models=list(dict.fromkeys(line.cell.model for line in lines)),
        records=[
            Record(
                model=line.cell.model,
                seed=line.cell.seed,
                figures=deciding_figures(line.metrics, metric),
                **line.model_dump(include={"ref", "identity", "variant"}),
            )
            for line in lines
        ],
    )


def _wholes(rounds: list[Round], latest: dict[datetime | None, list[Output]]) -> Iterator[Round]:
    """For each date, its current results as one whole run, so that they contend as they did."""
    data = [one.ref for one in latest.get(None, []) if one.kind in ("fetch", "prepare")]
    for date, edition in editions(rounds, None).items():
        last, outputs = edition.last, latest.get(date, [])
        records = [record for record in edition.records if record.is_trained]
        identities = {record.identity for record in records}
        contenders = [
            contender
            for output in outputs
            for contender in output.recipe.get("contenders", [])
            if contender["identity"] in identities
        ]
        absent = [model for contender in contenders for model in contender["absent"]]
        models = list(dict.fromkeys(record.model for record in records))
        # Which way the metric points was not stored, but the winner's value shows it.
        is_topped = any(
            (last.version(edition.seeds[model]).mean("validation", last.metric) or 0) > one["value"]
            for one in contenders
            for model in models
            if one["metric"] == last.metric
        )
        audits = (one for one in outputs if one.kind == "audit")
        changes = {
            "recorded": last.recorded + timedelta(microseconds=1),
            "whole": True,
            "sign": -1 if is_topped else 1,
            "models": [*models, *absent],
            "records": records,
            "audit": next((a.ref for a in audits if a.recipe["split"] == last.fingerprint), None),
            "outputs": [one.ref for one in outputs if one.ref not in data],
            "data": data,
        }
        yield last.model_copy(update=changes)


def _sightings(store: Store, benchmark: str) -> Iterator[Sighting]:
    for entry in store.listing(f"seen/{slug(benchmark)}"):
        stamp, dataset, digest = entry["path"].split("/")[-3:]
        yield Sighting(
            at=entry["last_modified"],
            as_of=datetime.strptime(stamp, _DATE),
            dataset=dataset,
            whole=False,
            digests={} if digest == "nothing" else {"order": digest},
        )
