"""The columns to read from each of a user's tables, by their roles."""

from typing import TYPE_CHECKING

from pipeline.data.dataset import TIEBREAK
from pipeline.data.reading import Column
from pipeline.data.reading.table import Wanted
from pipeline.datasets._own_settings import Items, Vectors

if TYPE_CHECKING:
    from pipeline.datasets.files import Files

_USUAL_NAMES = {
    "user": ("user", "user_id"),
    "item": ("item", "item_id"),
    "time": ("time", "timestamp", "datetime"),
}


def layout_of(
    source: Files, role: str, own_items: bool = True
) -> tuple[Files | Items | Vectors, dict[str, Wanted]]:
    """How a role's files are written. `own_items`: the items' table is not the events'."""
    items = source.items
    if items and role == "items":
        return items, _id_column(source, items.item, role) | item_columns(items)
    if items and items.vectors and role == "vectors":
        vector = {"vector": Wanted((items.vectors.column,), many=True)}
        return items.vectors, _id_column(source, items.vectors.item, role) | vector
    return source, event_columns(source) | (item_columns(items) if items and not own_items else {})


def event_columns(source: Files) -> dict[str, Wanted]:
    """By role. The order is that of the events' table."""
    if source.has_bare_lines:
        return {}
    columns, wanted = source.columns, {}
    time, tiebreak = columns.time if isinstance(columns.time, tuple) else (columns.time, None)
    for role, name in (("user", columns.user), ("item", columns.item), ("time", time)):
        advice = f'Name the right one with columns = {{ {role} = "..." }}'
        advice += ", or time = false there if the rows are in order of time" * (role == "time")
        if name is not False:
            wanted[role] = Wanted((name,) if name else _USUAL_NAMES[role], advice=advice)
    others = {TIEBREAK: tiebreak, "kind": columns.kind, "session": columns.session}
    others |= {f"value:{name}": name for name in columns.values}
    for title in source.where:
        by_place = isinstance(columns.user, int) and title.isdecimal()
        others[f"where {title}"] = int(title) if by_place else title
    return wanted | {role: Wanted((name,)) for role, name in others.items() if name}


def item_columns(items: Items) -> dict[str, Wanted]:
    """All but the id."""
    single = {"title": items.title, "available": items.available, "since": items.since}
    many = {f"attribute {name}": name for name in items.attributes}
    many |= {f"text {name}": name for name in items.text}
    return {
        role: Wanted((name,), many=role in many) for role, name in (single | many).items() if name
    }


def _id_column(source: Files, name: Column | None, table: str) -> dict[str, Wanted]:
    like = [source.items and source.items.item, source.columns.item]
    usual = (*(one for one in like if isinstance(one, str)), "item", "item_id", "id")
    advice = f'Name the right one with item = "..." in `{table}`'
    return {"item": Wanted((name,) if name else usual, advice=advice)}
