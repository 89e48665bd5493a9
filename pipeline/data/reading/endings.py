"""Tells a file that was cut off from one that only lacks its last line ending."""

import re
from pathlib import Path

from pipeline.data.reading import Dialect
from pipeline.data.reading.table import shown
from pipeline.data.reading.text import CutOffError, chunks

_COMPARED_LINES = 1000
_ROWS_THAT_TELL = 20


def require_whole(path: Path, name: str, dialect: Dialect, delivered: bool) -> None:
    """A file that is `delivered` to a folder by a program must prove that its last cell is whole.

    One that the user named may have been typed, so it is doubted only if that cell is shorter
    than all above it, and those are many or numbers of one width. A cut that falls exactly
    between two rows cannot be seen.
    """
    if dialect.format_of(name) == "parquet":
        with path.open("rb") as file:
            file.seek(max(4, path.stat().st_size - 4))
            if file.read() != b"PAR1":
                raise CutOffError(f"{name} is cut off or is not Parquet: it has no footer")
        return
    earlier, latest, line = "", "", 1
    for chunk in chunks(path, name, dialect.encoding):
        earlier, latest, line = latest, chunk, line + chunk.count("\n")
    *above, last = (earlier + latest).split("\n")
    if not last.strip():
        return
    if dialect.format_of(name) == "jsonl":
        if not last.rstrip().endswith(("}", "]")):
            raise CutOffError(f"{name}, line {line}, column {len(last)}: the row is cut off")
        return

    marks = r"[,;\t|]|::" if dialect.format_of(name) in ("csv", "recbole") else r"\s+"
    separator = re.compile(re.escape(dialect.separator) if dialect.separator else marks)
    cells = separator.split(last)
    rows = [separator.split(row) for row in above[1:][-_COMPARED_LINES:] if row.strip()]
    lengths = [len(row[-1]) for row in rows]
    if delivered:
        closed = last.endswith('"') and last.count('"') % 2 == 0
        full = bool(rows) and len(cells) >= min(map(len, rows))
        cut = not (full and (closed or len(cells[-1]) >= max(lengths)))
    else:
        fixed_width = len(set(lengths)) == 1 and rows[0][-1][:1].isdigit()
        telling = fixed_width or len(rows) >= _ROWS_THAT_TELL
        cut = telling and len(cells[-1]) < min(lengths)
    if cut:
        raise CutOffError(
            f"{name}, line {line}, column {len(cells)}: the file seems cut off, as it stops at "
            f"{shown(cells[-1])} with no line ending. If the row is whole, end the line"
        )
