"""Writes docs/reference/settings.md from the code: `make docs`."""

import json
from pathlib import Path

from pydantic_core import to_jsonable_python

from pipeline.datasets._own_settings import Columns, Items
from pipeline.datasets.files import Files
from pipeline.definition import plugins
from pipeline.definition.benchmark import BenchmarkFile, Gate, Tuning
from pipeline.definition.recommending import Recommending
from pipeline.settings import Settings
from pipeline.training.settings import TrainingSettings

PAGE = Path(__file__).parents[1] / "docs/reference/settings.md"
INTRODUCTION = """# All settings and their defaults

`make docs` writes this page from the code. *Unset* means that there is none or, for a model, that
it follows from the data; MLflow and the report show what a run used.
"""


def defaults(config):
    def shown(field):
        if field.is_required():
            return "*required*"
        value = to_jsonable_python(field.get_default(call_default_factory=True))
        return "*unset*" if value is None else json.dumps(value)

    return {field.alias or name: shown(field) for name, field in config.model_fields.items()}


def table(header, rows, shared=()):
    """A row leaves out what it has in common with `shared`."""
    lines = [f"| {header} | Settings |", "|---|---|"]
    for name, values in rows.items():
        own = (f"`{key}` {one}" for key, one in values.items() if (key, one) not in shared)
        lines.append(f"| {name} | {', '.join(own)} |")
    return "\n".join(lines)


def family(name, settings_of=lambda kind: kind):
    """The settings that all have alike, then each one's own."""
    kinds = {
        f"`{one}`": defaults(settings_of(plugins.load(name, one))) for one in plugins.files(name)
    }
    first, *others = kinds.values()
    shared = {key: one for key, one in first.items() if all(o.get(key) == one for o in others)}
    return (
        table(name.capitalize(), {"all": shared})
        + "\n"
        + table("", kinds, shared.items()).split("\n", 2)[2]
    )


def page():
    training = defaults(TrainingSettings)
    models = {
        f"`{one}`": defaults(plugins.load("model", one).Settings) for one in plugins.files("model")
    }
    tables = {
        "top level": BenchmarkFile,
        "`[tuning]`": Tuning,
        "`[gate]`": Gate,
        "`[recommend]`": Recommending,
    }
    own_data = {"`[[datasets]]`": Files, "`columns`": Columns, "`items`": Items}
    variables = {f"SEQBENCH_{key.upper()}": one for key, one in defaults(Settings).items()}
    sections = {
        "[The benchmark file](benchmark-files.md)": table(
            "Table", {k: defaults(v) for k, v in tables.items()}
        ),
        "[Your own data](own-data.md)": table(
            "Table", {k: defaults(v) for k, v in own_data.items()}
        ),
        "[Protocols](protocols.md#settings)": family("protocol"),
        "[Training](models.md#training)": table("For", {"any network": training}),
        "[Models](models.md)": "Of the settings for training, only those that differ.\n\n"
        + table("Model", models, training.items()),
        "[Re-rankers](models.md#re-rankers)": family("reranker"),
        "[The environment](installing.md#settings)": table("For", {"the machine": variables}),
    }
    return INTRODUCTION + "".join(f"\n## {title}\n\n{text}\n" for title, text in sections.items())


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
