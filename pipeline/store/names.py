"""Users' labels and dates, as parts of names and sentences."""

import re
from datetime import datetime

from pipeline.store import keys


def slug(label: str) -> str:
    """The label as part of an id or a path. Labels that differ give slugs that differ."""
    plain = re.sub(r"[^A-Za-z0-9.-]+", "_", label).strip("_")
    if plain == label and len(label) <= 50:
        return label
    return f"{plain[:43].rstrip('_')}-{keys.digest(label)[:6]}"


def heading(metric: str) -> str:
    return re.sub(r"_at_(\d+)$", r"@\1", metric)


def short_date(as_of: datetime | str) -> str:
    """In UTC, as `--as-of` takes it."""
    text = as_of if isinstance(as_of, str) else as_of.isoformat()
    plain = text.removesuffix("+00:00").replace("T", " ")
    return plain.removesuffix(":00").removesuffix(" 00:00")


def occasion(as_of: datetime | None) -> str:
    """For a sentence such as "markov of ..."."""
    return short_date(as_of) if as_of else "the run without a date"
