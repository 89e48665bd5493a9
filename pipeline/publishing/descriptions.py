"""Markdown for MLflow's descriptions and Airflow's notes, which their users write in too."""

import re
from collections.abc import Sequence

MARK = "<!-- seqbench rewrites all above this line -->"
# Also what would start a list, a heading, a mention, an emoji or a link.
_MARKUP = re.compile(
    r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])|(?<!\S)@|:(?=[a-z/+-])|(?<=www)\.|^[-+=]"
    r"|^\d(?=\d*[.)]( |$))",
    re.IGNORECASE,
)


def as_text(text: str) -> str:
    """By number, as MLflow's Markdown reads a `<` as HTML even after a backslash."""
    return _MARKUP.sub(lambda found: f"&#{ord(found[0])};", " ".join(text.split()))


def linked(text: str, address: str) -> str:
    return f"[{as_text(text)}]({address.replace('(', '%28').replace(')', '%29')})"


def grid(rows: Sequence[Sequence[str]]) -> str:
    """The first row is the header. The cells are Markdown already."""
    header, *body = ([f"{cell}&emsp;" for cell in row] for row in rows)  # MLflow pads no cell.
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *body])


def our_part(description: str | None) -> str:
    return (description or "").rpartition(MARK)[0].strip()


def rewritten(description: str | None, blocks: Sequence[str], limit: int) -> str:
    """With `blocks` above the mark, as far as they fit. What a person wrote stays whole."""
    theirs = (description or "").rpartition(MARK)[2].strip()
    end = f"\n\n{MARK}\n\n{theirs}".rstrip()
    ours, room = "\n\n".join(filter(None, blocks)), limit - len(end)
    if len(ours) > room:
        ours = ours[: max(room - 1, 0)]
        # Neither half a link nor half an entity.
        ours = ours.rpartition("\n" if "\n" in ours else " ")[0].rstrip()
    return ours + end if ours else theirs
