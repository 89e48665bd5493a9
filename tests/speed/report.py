"""Prints each measurement as a Markdown row and saves it at once, so a stopped run keeps it."""

import json
import os
import platform
from datetime import UTC, datetime
from pathlib import Path

RESULTS = Path("results/speed")


def cell(value):
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    if isinstance(value, int):
        return f"{value:,}"
    return "" if value is None else str(value)


def at_least(ratio, goal):
    return f"{goal:g} or more: {'met' if ratio >= goal else 'MISSED'}"


def at_most(value, goal, unit=""):
    return f"{goal:g}{unit} or less: {'met' if value <= goal else 'MISSED'}"


class Report:
    def __init__(self, suite, folder):
        folder.mkdir(parents=True, exist_ok=True)
        self._path = folder / f"{suite}-{datetime.now(UTC):%Y%m%dT%H%M%S}.json"
        self._machine = f"{platform.machine()}, {os.cpu_count()} cores"
        self._tables = []
        print(f"\n## {suite} ({self._machine})", flush=True)

    def table(self, title, columns, note=""):
        """Starts a table, and returns the function that adds a row to it."""
        rows = []
        self._tables.append({"title": title, "note": note, "rows": rows})
        print(f"\n### {title}\n" + (f"\n{note}\n" if note else ""))
        _print_row(columns)
        _print_row(["---"] * len(columns))

        def add(*values):
            values += (None,) * (len(columns) - len(values))
            rows.append(dict(zip(columns, values, strict=True)))
            _print_row(values)
            saved = {"machine": self._machine, "tables": self._tables}
            self._path.write_text(json.dumps(saved, indent=1))

        return add


def _print_row(values):
    print(f"| {' | '.join(map(cell, values))} |", flush=True)
