"""Splits made-up rows, and shows the result in the source's own ids."""

import random
from collections import defaultdict

import polars as pl

from tests.datasets.reading import split_of
from tests.examples import START, write_benchmark

FURTHER = {"kind": 'kind = "kind"', "visit": 'session = "visit"', "price": 'values = ["price"]'}


def split_with(folder, rows, protocol, settings="", as_of=None, **options):
    """Times in `rows` are seconds after START."""
    return split_of(benchmark_with(folder, rows, protocol, settings, **options), as_of)


def benchmark_with(folder, rows, protocol, settings="", **options):
    """A row may go on with a kind, and then with a session and a price."""
    rows = [(user, item, START + time, *rest) for user, item, time, *rest in rows]
    path = write_benchmark(folder, rows, protocol=f'name = "{protocol}"\n{settings}', **options)
    further = dict(list(FURTHER.items())[: len(rows[0]) - 3])
    events = folder / "events.csv"
    events.write_text(events.read_text().replace("time", ",".join(["time", *further]), 1))
    columns = ", ".join(['time = "time"', *further.values()])
    path.write_text(path.read_text().replace('time = "time"', columns, 1))
    return path


def given(folder, settings="", dataset="", **parts):
    """A benchmark whose parts hold these rows, with no word on the cold filter."""
    for part, rows in parts.items():
        path = benchmark_with(folder, rows, "given", settings, dataset=dataset)
        (folder / "events.csv").rename(folder / f"{part}.csv")
    files = ", ".join(f'{part} = "{part}.csv"' for part in parts)
    text = path.read_text().replace('path = "events.csv"', f"parts = {{ {files} }}", 1)
    path.write_text(text.replace("min_user_events = 1\nmin_item_events = 1", "", 1))
    return path


def visits(user, items, first=0):
    return [(user, item, first + step) for step, item in enumerate(items)]


def shopping(user, events, first=0):
    """A small letter is a view, and a capital a purchase."""
    kinds = ["buy" if letter.isupper() else "view" for letter in events]
    rows = visits(user, events.lower(), first)
    return [(*row, kind) for row, kind in zip(rows, kinds, strict=True)]


def random_rows(seed, count=260):
    """With ties, repeats, patterns, rare users and items, and some that only arrive late."""
    rng, rows = random.Random(seed), []
    while len(rows) < count:
        time, item = rng.randrange(60), int(rng.expovariate(0.2))
        user = f"u{int(rng.expovariate(0.12))}"
        if time > 45 and rng.random() < 0.3:
            user, item = f"late{rng.randrange(8)}", item + rng.choice([0, 50])
        run = [item + step for step in range(rng.choice([1, 1, 1, 2, 7]))]
        rows += [(user, f"i{one}", time + place // 2) for place, one in enumerate(run)]
    return rows


def sequences(files):
    found = defaultdict(list)
    events = files.scan().select(pl.col("^(user|item|time|part|kind)$")).collect()
    for user, item, time, *rest in events.rows():
        found[user].append((item, time and round(time.timestamp()) - START, *rest))
    return dict(found)


def parts(files):
    """For each user, 'train|validation|test' with the items' ids joined."""
    return {
        user: "|".join(
            "".join(item for item, _, part, *_ in events if part == name)
            for name in ("train", "validation", "test")
        )
        for user, events in sequences(files).items()
    }


def queries(files, part):
    """(user, history, targets), from the arrays that models are given."""
    log, asked, ids = files.split.log, files.split.queries[part], files.items["id"]
    found = []
    for number, user in enumerate(asked.users):
        history = log.items[log.offsets[user] :][: asked.lengths[number]]
        targets = asked.targets[slice(*asked.target_offsets[number : number + 2])]
        found.append((files.users["id"][int(user)], list(ids[history]), sorted(ids[targets])))
    return sorted(found)


def short(found):
    return [(user, "".join(history), "".join(targets)) for user, history, targets in found]


def catalogue(files):
    return files.items["id"].head(files.split.task.items).to_list()
