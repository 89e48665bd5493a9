"""Measures a split in DuckDB, and words the figures for people."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from pipeline.config import moment_of
from pipeline.data.database import Database
from pipeline.data.dataset import LeftOut
from pipeline.data.split import PARTS, Array, Part

Figures = dict[str, int | float | str]

# The Caser paper's rules. The windows in SQL look this far ahead.
LONGEST_RUN = 5
SUPPORT = 5
CONFIDENCE = 0.5

REASONS: dict[LeftOut, str] = {
    "copies": "in copies of a file",
    "where": "by `where`",
    "no_id": "without an id",
    "overlaps": "also in an earlier file",
    "later": "at or after the date",
    "repeats": "as repeats",
    "cold": "by the cold filter",
    "protocol": "by the protocol",
}
_NEGATIVES = {
    "least": "Negatives a query: least",
    "most": "Negatives a query: most",
    "outside": "Negatives left out: outside the catalogue",
    "seen": "Negatives left out: hidden repeats",
    "unlisted": "Queries with sampled negatives: not in the file",
}


@dataclass(frozen=True)
class Auditor:
    """`db` has the split's events and users as views, and `info` is from its manifest."""

    db: Database
    info: dict[str, Any]

    def report(self) -> dict[str, Any]:
        self.db.create("cuts", "audit_cuts.sql", catalogue=self.info["catalogue"])
        self.db.create("item_counts", "audit_items.sql")
        lengths, popularity = self._sizes("users"), self._sizes("item_counts")
        figures = {
            "Rows": self._rows(),
            "Before filtering": _counts(self.info["before"]),
            "After filtering": self._kept(),
            "Events per user": _spread(lengths),
            "Events per item": _spread(popularity) | _concentration(popularity),
            "Time": self._times(),
            **{part.capitalize(): self._queries(part) for part in PARTS},
            "Sequential patterns": self._rules(),
        }
        histograms = {
            "Users by number of events": _histogram(lengths),
            "Items by number of events": _histogram(popularity),
        }
        return {"figures": figures, "histograms": histograms}

    def _rows(self) -> Figures:
        kept, left_out = self.info["after"]["events"], self.info["left_out"]
        reasons = {f"Left out {REASONS[reason]}": count for reason, count in left_out.items()}
        return {"Read": kept + sum(left_out.values()), **reasons, "Kept": kept}

    def _kept(self) -> Figures:
        after, repeats, targets = self.info["after"], self.info["repeats"], self.info["targets"]
        some = bool(self.info["protocol"]["target_kinds"])
        new = {"New items in the catalogue": self.info["new_items"]}
        return {
            **_counts(after),
            "Items in the catalogue": self.info["catalogue"],
            **(new if self.info["has_vectors"] else {}),
            **({"Events of the target kinds": targets} if some else {}),
            **{f"{part.capitalize()} events": n for part, n in self.info["parts"].items()},
            "Repeats dropped": self.info["dropped_repeats"],
            f"Share of {'targets' if some else 'events'} that repeat an item": _share(
                repeats, targets
            ),
            "Seen items": self.info["protocol"]["seen"],
        }

    def _sizes(self, table: str) -> Array:
        """Rows of a number of events, ascending, and how many users or items have it."""
        return self.db.query("audit_sizes.sql", table=table).to_numpy()

    def _times(self) -> Figures:
        times = self.db.row("audit_times.sql")
        if times["earliest"] is None:
            return {"Times": "none: events are in the source's order"}
        instants = self.info["instants"]
        fitted = self.db.row("audit_overlap.sql", refitted=self.info["protocol"]["refit"])
        return {
            "First event": _moment(times["earliest"]),
            **{cut.replace("_", " ").capitalize(): _moment(at) for cut, at in instants.items()},
            "Last event": _moment(times["latest"]),
            "Share of events tied in time": _share(times["tied"], self.info["after"]["events"]),
            "Share of training after the first test event": _share(
                fitted["after_earliest"], fitted["events"]
            ),
            "Share of training after the median test event": _share(
                fitted["after_median"], fitted["events"]
            ),
        }

    def _queries(self, part: Part) -> Figures:
        db, protocol, catalogue = self.db, self.info["protocol"], self.info["catalogue"]
        refitted = part == "test" and protocol["refit"]
        asking = {"rule": protocol["queries"], "together": protocol["ties"] == "together"}
        asking["new_users"] = self.info.get("asks_new_users", False)
        db.create("held_out", "audit_held_out.sql", part=part, refitted=refitted, **asking)
        counts = db.row("audit_queries.sql", catalogue=catalogue, refitted=refitted)
        sample = self.info.get("sampled", {}).get(part)
        hidden, negatives = 0, self.info.get("negatives", {}).get(part, {})
        if self.info["repeats"] and protocol["seen"] == "hidden":
            hidden = db.row("audit_seen_targets.sql", catalogue=catalogue)["targets"]
        return {
            **({"Users left out of the sample": sample["of"] - sample["drawn"]} if sample else {}),
            "Queries": counts["queries"],
            "Queries left unasked: no history": counts["unasked_queries"],
            "Users asked": counts["users"],
            "Users left unasked": self.info["after"]["users"] - counts["users"],
            "Cold users asked: never trained on": counts["cold_users"],
            "Targets": counts["targets"],
            "Cold targets: never trained on": counts["cold"],
            "Unreachable targets: hidden repeats": hidden,
            "Unreachable targets: outside the catalogue": counts["outside"],
            "Share of targets unreachable": _share(hidden + counts["outside"], counts["targets"]),
            **{_NEGATIVES[name]: count for name, count in negatives.items()},
        }

    def _rules(self) -> Figures:
        db, rules = self.db, {}
        for length in range(1, LONGEST_RUN + 1):
            if length == 1:
                db.create("windows", "audit_windows.sql")
            else:
                db.create("windows", "audit_longer_windows.sql", support=SUPPORT)
            db.create("followers", "audit_followers.sql", support=SUPPORT, confidence=CONFIDENCE)
            found = db.row("audit_rules.sql", support=SUPPORT, confidence=CONFIDENCE)
            rules[f"Rules from runs of {length}"] = found["rules"]
        intensity = round(sum(rules.values()) / self.info["after"]["users"], 4)
        return {"Sequential intensity": intensity, **rules}


def _counts(counts: dict[str, int]) -> Figures:
    return {name.capitalize(): counts[name] for name in ("events", "users", "items")}


def _share(count: int, total: int) -> float:
    """To four decimals, but a few in a large log never round to none."""
    return max(round(count / total, 4), 0.0001) if count else 0.0


def _moment(nanoseconds: int) -> str:
    return f"{moment_of(nanoseconds):%Y-%m-%d %H:%M:%S} UTC"


def _spread(sizes: Array) -> Figures:
    events, times = sizes.T
    shares = {"Least": 0, "Median": 0.5, "90th percentile": 0.9, "99th percentile": 0.99, "Most": 1}
    values = np.quantile(events, list(shares.values()), weights=times, method="inverted_cdf")
    mean = round(float(np.average(events, weights=times)), 2)
    return {"Mean": mean, **dict(zip(shares, values.tolist(), strict=True))}


def _concentration(sizes: Array) -> Figures:
    events = np.repeat(*sizes.T)
    top = events[-math.ceil(len(events) / 100) :]
    return {"Share of events on the top 1% of items": _share(int(top.sum()), int(events.sum()))}


def _histogram(sizes: Array) -> list[list[str | int]]:
    """Buckets that double in width: 1, 2-3, 4-7 and so on."""
    events, times = sizes.T
    powers = np.log2(events).astype(int)
    counts = np.bincount(powers, times)
    return [
        [f"{2**power:,}-{2 ** (power + 1) - 1:,}" if power else "1", int(counts[power])]
        for power in range(powers[0], len(counts))
    ]
