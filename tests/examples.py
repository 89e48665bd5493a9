"""Small made-up logs and benchmark files."""

import csv
import random
import subprocess
import sys
from textwrap import dedent

DAY = 86_400
START = 1_700_000_000


def walks(users=40, items=30, length=12, seed=0):
    """(user, item, Unix time) rows: each user steps through consecutive items, a day apart."""
    rng = random.Random(seed)
    return [
        (f"u{user}", f"i{(first + step) % items}", START + step * DAY + user)
        for user, first in ((user, rng.randrange(items)) for user in range(users))
        for step in range(length)
    ]


def write_events(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows([("user", "item", "time"), *rows])


def write_benchmark(
    folder,
    rows=None,
    *,
    protocol='name = "caser"',
    models=('name = "pop"',),
    dataset="",
    top="",
    least=1,
):
    """Writes events.csv and shop.toml. The text arguments are the bodies of TOML tables."""
    write_events(folder / "events.csv", walks() if rows is None else rows)
    tables = [
        top,
        '[[datasets]]\nname = "shop"\npath = "events.csv"',
        'columns = { user = "user", item = "item", time = "time" }',
        f"min_user_events = {least}\nmin_item_events = {least}",
        dataset,
        "[[protocols]]",
        protocol,
        *(f"[[models]]\n{dedent(model)}" for model in models),
    ]
    (folder / "shop.toml").write_text("\n".join(map(dedent, tables)) + "\n", encoding="utf-8")
    return folder / "shop.toml"


def figure(results, model, metric, part="test"):
    return results.table.filter(model=model, metric=metric, part=part)["value"].item()


def seqbench(*arguments, **options):
    command = [sys.executable, "-m", "pipeline", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
