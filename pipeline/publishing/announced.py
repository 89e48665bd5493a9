"""What MLflow's aliases were last made to point to, and how that differs from an earlier look."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from pipeline.publishing.tracking.view import View
from pipeline.store.names import slug
from pipeline.store.objects import Objects

Change = Literal["first", "model", "renewal", "rollback", "stock", "unchanged"]


class Alias(BaseModel, frozen=True):
    """A split's champion. Asset events carry these fields, so users' DAGs rely on them."""

    dataset: str
    protocol: str
    uri: str
    model: str  # The entry's label.
    plugin: str | None
    as_of: datetime | None
    identity: str
    stock: str | None  # Names a later stock than the model was packed with.
    by_hand: bool
    reason: str  # The sentence that every output has.

    def change_since(self, earlier: Sequence[Alias]) -> Change:
        if not (before := next((one for one in earlier if one.uri == self.uri), None)):
            return "first"
        if before.identity == self.identity:
            return "unchanged" if before.stock == self.stock else "stock"
        if before.as_of and self.as_of and self.as_of < before.as_of:
            return "rollback"
        is_same = (before.model, before.plugin) == (self.model, self.plugin)
        return "renewal" if is_same else "model"


class Announced(BaseModel, frozen=True):
    aliases: list[Alias] = []
    link: str | None = None


def keep_announced(store: Objects, view: View, link: str) -> None:
    """Call it once MLflow equals the view."""
    holders = {record.ref: held for held, record in view.champions}
    before, aliases = read_announced(store, view.benchmark).aliases, []
    for place, standing in view.state.standings.items():
        if standing.questions:  # Its alias has stayed where it was.
            aliases += [one for one in before if (one.dataset, one.protocol) == place]
        elif champion := standing.champion:
            held, result = holders[champion.record.ref], view.result_of(champion.record)
            aliases.append(
                Alias(
                    dataset=place[0],
                    protocol=place[1],
                    uri=held.uri,
                    model=held.model,
                    plugin=result.settings["model.name"] if result else None,
                    as_of=held.as_of,
                    identity=held.identity,
                    stock=view.restocks[place].key if place in view.restocks else None,
                    by_hand=champion.by_hand,
                    reason=held.sentence,
                )
            )
    content = Announced(aliases=aliases, link=link).model_dump_json().encode()
    store.write_sealed(_name(view.benchmark), content)


def read_announced(store: Objects, benchmark: str) -> Announced:
    return Announced.model_validate_json(store.read_sealed(_name(benchmark)) or "{}")


def _name(benchmark: str) -> str:
    return f"aliases/{slug(benchmark)}"
