"""The settings behind a paper's table: of each split and each model, and what tuning chose."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pipeline.publishing.paper.findings import Findings
from pipeline.publishing.paper.layout import GAP
from pipeline.publishing.tables import Column
from pipeline.store.outputs import Output
from pipeline.store.result import Result, rules_of

Values = dict[str, str]
BySplit = dict[str, Values]


@dataclass(frozen=True)
class Topic:
    title: str
    text: str
    columns: list[Column]


def topics(splits: Sequence[Findings]) -> list[Topic]:
    several = len({findings.protocol.label for findings in splits}) > 1
    named = {(" / ".join(one.place) if several else one.dataset.label): one for one in splits}
    labels = dict.fromkeys(entry.label for findings in splits for entry in findings.entries)
    found, described = list(_data(named)), dict[str, tuple[str, BySplit]]()
    for label in labels:
        results = {
            name: one.results[label][0] for name, one in named.items() if label in one.results
        }
        found.append(_model(label, results, described) if results else Topic(label, _NONE, []))
    return found


_NONE = f"Its results are {GAP}."


def _data(named: Mapping[str, Findings]) -> Iterator[Topic]:
    splits = {name: one.split for name, one in named.items() if one.split}
    if not splits:
        return
    facts = {
        name: {key: f"{count:,}" for key, count in split.info["after"].items()}
        | {"fingerprint": split.digest[:12]}
        for name, split in splits.items()
    }
    rules = {name: _values(rules_of(split)) for name, split in splits.items()}
    shared = _shared(rules)
    rows = {name: facts[name] | _without(rules[name], shared) for name in splits}
    seeds = [one.cell.seed for f in named.values() for some in f.results.values() for one in some]
    text = f"{_listing(shared)}." + f" Seeds: {', '.join(map(str, sorted({*seeds})))}." * bool(
        seeds
    )
    yield Topic("Data and protocol", text, _columns(rows, {}))


def _model(
    label: str, results: Mapping[str, Result], described: dict[str, tuple[str, BySplit]]
) -> Topic:
    """`described` holds the first label of each model with its settings, and is added to."""
    settings, spaces, searches = {}, dict[str, list[str]](), list[str]()
    for split, result in results.items():
        given = {k: v for k, v in result.settings.items() if k.startswith(("model.", "rerank."))}
        settings[split] = _values(given | {"model.name": given["model.name"].rpartition(":")[2]})
        if "tuned" in result.sources:
            words, space = _search(result.sources["tuned"])
            searches += filter(None, [words])
            for key, axis in space.items():
                spaces.setdefault(key, []).append(axis)
    # Two tables of one label may search other spaces on other data.
    searched = {key: "; ".join(dict.fromkeys(axes)) for key, axes in spaces.items()}
    shared = _without(_shared(settings), searched)
    rows = {split: _without(values, shared) for split, values in settings.items()}
    first = described.setdefault(next(iter(settings.values()))["model"], (label, settings))
    if first[0] != label and (own := _departures(settings, first[1])) is not None and not searched:
        shared = _shared(own)
        rows = {split: _without(values, shared) for split, values in own.items()}
        text = f"As {first[0]}" + f", but {_listing(shared)}" * bool(shared)
        text += ", and as below" * any(rows.values())
    else:
        text = _listing(shared)
    return Topic(label, " ".join([f"{text}.", *dict.fromkeys(searches)]), _columns(rows, searched))


def _departures(settings: BySplit, base: BySplit) -> BySplit | None:
    """The settings that differ on some split. None if the base does not cover them."""
    if not all(
        split in base and base[split].keys() <= one.keys() for split, one in settings.items()
    ):
        return None
    keys = {k for split, one in settings.items() for k, v in one.items() if base[split].get(k) != v}
    return {split: {k: v for k, v in one.items() if k in keys} for split, one in settings.items()}


def _search(tuned: Output) -> tuple[str, Values]:
    """In words, and the space of each setting."""
    if searcher := tuned.info.get("searcher"):
        return f"Not searched: it starts from the settings of {searcher}.", {}
    if not (trials := len(tuned.info["trials"])):
        return "", {}
    axes = tuned.recipe["space"]["axes"]
    words = f"Searched on validation in {trials} trial{'s' * (trials > 1)}, which chose:"
    return words, {key: _axis(axis) for key, axis in axes.items()}


def _axis(axis: Any) -> str:
    if not isinstance(axis, dict):
        return ", ".join(map(_shown, axis))
    return f"{_shown(axis['low'])} to {_shown(axis['high'])}" + " (log)" * axis["log"]


def _values(settings: Mapping[str, Any]) -> Values:
    """Without those that are not set, which leave the choice to the data."""
    return {
        re.sub(r"^(dataset|protocol|model)\.(?!name$)|\.name$", "", key): _shown(value)
        for key, value in settings.items()
        if value is not None
    }


def _shown(value: Any) -> str:
    if isinstance(value, dict):
        inner = {name: _shown(one) for name, one in value.items() if one is not None}
        return f"({_listing(inner)})"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_shown, value))}]"
    if isinstance(value, str):
        # A folder could tell who the author is.
        is_path = value.startswith(("/", "~", "..")) or ".py:" in value or "://" in value
        return Path(value).name if is_path else value
    return f"{value:.4g}" if isinstance(value, float) else json.dumps(value)


def _shared(by_split: BySplit) -> Values:
    first, *others = by_split.values()
    return {key: one for key, one in first.items() if all(o.get(key) == one for o in others)}


def _without(values: Values, keys: Values) -> Values:
    return {key: value for key, value in values.items() if key not in keys}


def _listing(values: Values) -> str:
    return ", ".join(f"{key} = {value}" for key, value in values.items())


def _columns(by_split: BySplit, spaces: Values) -> list[Column]:
    keys = list(dict.fromkeys(key for values in by_split.values() for key in values))
    if not keys:
        return []
    searched = Column("Search space", [spaces.get(key, "") for key in keys], numeric=False)
    return [
        Column("", keys, numeric=False),
        *[searched] * bool(spaces),
        *(Column(name, [one.get(key, "") for key in keys]) for name, one in by_split.items()),
    ]
