"""Which past dates saw other data than the files hold today."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime

from pipeline.ledger.facts import Sighting
from pipeline.store import keys
from pipeline.store.result import grouped


@dataclass(frozen=True)
class PastDate:
    date: datetime
    change: str | None  # Names how today's data differs from what the date saw, if it does.


def past_dates(
    sightings: Sequence[Sighting], today: dict[str, str], digest: Callable[[Sighting, str], str]
) -> list[PastDate]:
    """Oldest first. `today` names each dataset's files, and `digest` gives an aspect of them."""
    changes: dict[datetime, list[str]] = {}
    for looks in grouped(sightings, lambda one: (one.as_of, one.dataset)):
        found, dataset = changes.setdefault(looks[0].as_of, []), looks[0].dataset
        # Only a whole run replaces all that was made from earlier data.
        standing = looks[max((n for n, one in enumerate(looks) if one.whole), default=0) :]
        if dataset in today and not all(
            one.digests and all(digest(one, name) == seen for name, seen in one.digests.items())
            for one in standing
        ):
            # A change that is undone and made again is new. A rerun that read nothing is not.
            read = [one.at.isoformat() for one in looks if one.digests and one.whole]
            found.append(f"{read[-1:]} {today[dataset]}")
    return [
        PastDate(date, keys.digest(sorted(found)) if found else None)
        for date, found in sorted(changes.items())
    ]
