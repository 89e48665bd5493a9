"""The benchmark files that the suites run, and the figures that they leave."""

import csv
import json


def _value(value):
    if not isinstance(value, dict):
        return json.dumps(value)
    return "{ " + ", ".join(f"{key} = {_value(one)}" for key, one in value.items()) + " }"


def _table(kind, keys):
    return f"[[{kind}]]\n" + "".join(f"{key} = {_value(one)}\n" for key, one in keys.items())


def write_benchmark(folder, dataset, protocol, models=({"name": "pop"},), **dataset_keys):
    """`protocol` is a name, or a table's keys."""
    protocol = {"name": protocol} if isinstance(protocol, str) else protocol
    tables = [
        _table("datasets", {"name": dataset} | dataset_keys),
        _table("protocols", protocol),
        *(_table("models", model) for model in models),
    ]
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{dataset}-{protocol['name']}.toml"
    path.write_text("\n".join(tables))
    return path


def read_figures(out):
    """The test part of results.csv, by model and metric."""
    with (out / "results.csv").open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["part"] == "test"]
    return {(row["model"], row["metric"]): float(row["value"]) for row in rows}
