"""Gives each query of a written split its candidates: its targets, and negatives."""

import hashlib
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save_file

from pipeline import progress
from pipeline.data.candidates import MOST_SAMPLED, CandidateRule
from pipeline.data.candidates.negatives_file import NegativesFile
from pipeline.data.candidates.pairs import FirstMeetings
from pipeline.data.candidates.sampling import Sampler
from pipeline.data.database import Database
from pipeline.data.protocol import Protocol
from pipeline.data.reading.table import shown
from pipeline.data.split import PARTS, Array, Candidates, Part, offsets_of
from pipeline.data.split_files import CANDIDATES, SplitFiles
from pipeline.data.ties import drawn_ids, mixed
from pipeline.errors import SeqbenchError

_CANDIDATES_AT_ONCE = 2**19
_LACKS = {  # Of a file of negatives.
    "outside": "negatives are outside the catalogue, and are left out",
    "seen": "negatives have been seen, and are hidden",
    "unlisted": "queries have no negatives in the file, and get sampled ones",
}


@dataclass
class _Written:
    folder: Path
    info: dict[str, Any]

    def path(self, name: str) -> Path:
        return self.folder / name


def add_candidates(
    db: Database, protocol: Protocol, path: Path | None, folder: Path, info: dict[str, Any]
) -> tuple[str, dict[str, Any]]:
    """Writes their file. Returns their digest, and the split's `info` with what it says of them.

    `db` has just made the split, and `path` is where the rule's file is on this machine.
    """
    rule = protocol.candidates
    assert rule
    is_sealed = protocol.needs_parts or "test_from" in info["instants"]
    files = SplitFiles(_Written(folder, info))
    file = NegativesFile.read(db, path, rule) if path else None
    draws = drawn_ids(db, "users", rule.seed), drawn_ids(db, "items", rule.seed)
    arrays, facts = dict[str, Array](), {}
    for part in PARTS:
        chooser = _Chooser(files, part, rule, file, is_sealed, *draws)
        found = chooser.candidates()
        arrays |= {f"{part}.offsets": found.offsets, f"{part}.items": found.items}
        facts[part] = {name: n for name, n in chooser.facts.items() if file or name not in _LACKS}
        for name in filter(facts[part].get, _LACKS if files.has_test_part else ()):
            progress.say(f"  {chooser.facts[name]:,} {part} {_LACKS[name]}.", "yellow")
    save_file(arrays, folder / CANDIDATES)
    content = hashlib.sha256(file.digest.encode() if file else b"")
    for array in arrays.values():
        content.update(array.data)
    # Not the file's name or format, which change no figure.
    source = {"file": file.digest, "part": rule.part} if file else {"sampled": rule.sampled}
    settings = info["protocol"] | {"candidates": source | {"by": rule.by, "seed": rule.seed}}
    return content.hexdigest(), info | {"protocol": settings, "negatives": facts}


@dataclass(frozen=True)
class _Chooser:
    files: SplitFiles
    part: Part
    rule: CandidateRule
    file: NegativesFile | None
    is_sealed: bool  # The test part lies outside the fitted period, so validation may not read it.
    user_draws: Array
    item_draws: Array
    facts: Counter[str] = field(default_factory=Counter)

    def candidates(self) -> Candidates:
        count, size = len(self._draws), max(1, _CANDIDATES_AT_ONCE // self._count)
        batches = np.split(np.arange(count), range(size, count, size))
        items, counts, negatives = map(np.concatenate, zip(*map(self._batch, batches), strict=True))
        self.facts.update(
            least=int(negatives.min()) if count else 0, most=int(negatives.max(initial=0))
        )
        if self.file and self.part == "test":
            self._require(negatives, "no negative that is in the catalogue and not hidden")
        return Candidates(offsets_of(counts), items)

    def _batch(self, batch: Array) -> tuple[Array, Array, Array]:
        """The queries' candidates; then how many each has, and how many of those are negatives."""
        task, queries = self.files.split.task, self.files.split.queries[self.part].take(batch)
        rows, items = self._negatives(batch, queries.users)
        is_negative = np.arange(len(items) + len(queries.targets)) < len(items)
        rows, items = np.append(rows, queries.query_of_target), np.append(items, queries.targets)

        barred = {"outside": items >= task.items}
        if task.hide_seen:
            barred["seen"] = self._seen.within(queries.users[rows], items, queries.lengths[rows])
        self.facts.update({name: int(one[is_negative].sum()) for name, one in barred.items()})
        kept = ~np.any(list(barred.values()), axis=0)
        rows, items, is_negative = rows[kept], items[kept], is_negative[kept]

        # Equal scores go by this order. The items' own would favour the popular, and so targets.
        order = mixed(~self._draws[batch][rows], self.item_draws[items]).argsort()
        order = order[rows[order].argsort(kind="stable")]
        counts = (np.bincount(some, minlength=len(batch)) for some in (rows, rows[is_negative]))
        return items[order].astype(np.int32), next(counts), next(counts)

    def _negatives(self, batch: Array, users: Array) -> tuple[Array, Array]:
        """A place in the batch, and an item."""
        given = self._given.take(batch)
        counts = np.diff(given.offsets)
        rows, unlisted = np.repeat(np.arange(len(batch)), counts), np.flatnonzero(counts == 0)
        if not len(unlisted):
            return rows, given.items
        self.facts["unlisted"] += len(unlisted)
        places, drawn = self._sampler.negatives(users[unlisted], self._draws[batch[unlisted]])
        return np.append(rows, unlisted[places]), np.append(given.items, drawn)

    @cached_property
    def _given(self) -> Candidates:
        # A rolling fit chooses its epoch on a window that the file was not made for.
        is_served = self.files.has_test_part and self.rule.part in ("both", self.part)
        if not (self.file and is_served):
            return Candidates(np.zeros(len(self._draws) + 1, np.int64), np.zeros(0, np.int64))
        given = self.file.negatives(self.files, self.part)
        if self.part == "test":
            self._require(np.diff(given.offsets), "no negatives")
        return given

    def _require(self, counts: Array, lack: str) -> None:
        if len(lacking := np.flatnonzero(counts == 0)):
            user = self.files.query_ids(self.part)["user"][int(lacking[0])]
            raise SeqbenchError(
                f"{self.rule.path} has {lack} for {len(lacking):,} of {len(counts):,} test "
                f"queries, first for user {shown(user)}. It must hold the dataset's own ids, "
                f"such as the item {shown(self.files.items['id'][0])}"
            )

    @cached_property
    def _sampler(self) -> Sampler:
        split = self.files.split
        lengths = np.diff(split.log.offsets)
        if self.part == "validation" and self.is_sealed:
            lengths[: split.task.users] = split.refit_lengths
        weights = np.ones(split.task.items, np.int64)
        if self.rule.by == "popularity":
            weights = split.item_counts(self.part)
        met = FirstMeetings.of(split.log, self._users)
        return Sampler(self._count, weights, self.item_draws[: len(weights)], met, lengths)

    @cached_property
    def _seen(self) -> FirstMeetings:
        return FirstMeetings.of(self.files.split.log, self._users, only_targets=True)

    @cached_property
    def _draws(self) -> Array:
        """One for each query."""
        users = self.files.split.queries[self.part].users
        numbers = self.files.query_ids(self.part)["query"].to_numpy()
        return mixed(self.user_draws[users], numbers * len(PARTS) + PARTS.index(self.part))

    @property
    def _users(self) -> Array:
        return np.flatnonzero(np.bincount(self.files.split.queries[self.part].users))

    @property
    def _count(self) -> int:
        return min(self.file.usual_count, MOST_SAMPLED) if self.file else self.rule.sampled or 1
