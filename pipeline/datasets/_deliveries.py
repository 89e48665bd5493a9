"""Takes stock of a user's files for the store: whole ones only, and each content once."""

import gzip
import os
import time
import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from pydantic import BaseModel, TypeAdapter

from pipeline import progress
from pipeline.data.database import database
from pipeline.data.reading.finding import Found
from pipeline.data.reading.formats import folder_columns, read_table
from pipeline.data.reading.table import Wanted
from pipeline.data.reading.text import CutOffError
from pipeline.data.reading.times import TimeReader
from pipeline.datasets._own_settings import Items, Vectors
from pipeline.errors import SeqbenchError, UnavailableError
from pipeline.store import keys

if TYPE_CHECKING:
    from pipeline.datasets.files import Files

# A cut file that changed this recently is taken to be still arriving, so the step is retried.
ARRIVING_SECONDS = 600


class Delivery(BaseModel):
    stored: str  # Its name in the store.
    name: str
    arrival: int  # 0 for the oldest file.
    copies: int = 0  # Other files with the same content, which are left out.


_INDEX = TypeAdapter(list[Delivery])


def gather(
    role: str,
    found: Sequence[Found],
    source: Files | Items | Vectors,
    wanted: Mapping[str, Wanted],
    scratch: Path,
) -> dict[str, Path]:
    """The files by their names in the store, with an index of them under `<role>.json`."""
    sizes, files = Counter(file.size for file in found), {}
    firsts: dict[object, Delivery] = {}
    for place, file in sorted(enumerate(found), key=lambda pair: pair[1].modified):
        stored = f"{role}-{place:06}"
        path = file.local(scratch / stored)
        if file.below and wanted and time.time() - file.modified[0] < ARRIVING_SECONDS:
            _require_arrived(path, file.name, source, wanted, scratch)
        # Only files of one size can be copies, so most need not be read.
        digest = keys.file_digest(path) if sizes[file.size] > 1 else file.size
        content = (digest, *folder_columns(file.name, wanted).values())
        if content not in firsts:
            firsts[content] = Delivery(stored=stored, name=file.name, arrival=len(firsts))
            files[stored] = path
        elif file.size:
            firsts[content].copies += 1
            progress.say(
                f"  {file.name} is a copy of {firsts[content].name}, and is left out", "yellow"
            )
    index = scratch / f"{role}.json"
    index.write_bytes(_INDEX.dump_json(sorted(firsts.values(), key=lambda one: one.stored)))
    return files | {index.name: index}


def deliveries(role: str, files: dict[str, Path]) -> list[Delivery]:
    return _INDEX.validate_json(files[f"{role}.json"].read_bytes())


def _is_whole_gzip(path: Path) -> bool:
    """Its checksum settles that a hundred times faster than reading its rows would."""
    try:
        with gzip.open(path) as file:
            return file.seek(0, os.SEEK_END) > 0
    except OSError, EOFError, zlib.error:
        return False


def _require_arrived(
    path: Path,
    name: str,
    source: Files | Items | Vectors,
    wanted: Mapping[str, Wanted],
    scratch: Path,
) -> None:
    """A file that does not end as whole ones do is read, to see whether its end is at fault."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 4))
        if file.read().endswith((b"\n", b"\r", b"PAR1")) or _is_whole_gzip(path):
            return
        try:
            with TemporaryDirectory(dir=scratch) as folder, database(scratch) as db:
                if table := read_table(db, path, name, source, wanted, Path(folder)):
                    table.refuse_ragged()
                    if "time" in wanted and not isinstance(source, Items | Vectors):
                        TimeReader(source.time_format, source.time_zone).checked(table, "time")
        except SeqbenchError as error:
            file.seek(0)
            if isinstance(error, CutOffError) or f", line {sum(1 for _ in file)}," in str(error):
                raise UnavailableError(f"{error}. It may be cut off and still arriving") from None
