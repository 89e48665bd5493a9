"""Takes stock of a user's files for the store: whole ones only, and each content once."""

import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from pipeline import progress
from pipeline.data.reading import Dialect
from pipeline.data.reading.endings import require_whole
from pipeline.data.reading.finding import Found
from pipeline.data.reading.text import CutOffError
from pipeline.errors import UnavailableError
from pipeline.store import keys

# A cut file that changed this recently is taken to be still arriving, so the step is retried.
ARRIVING_SECONDS = 600


class Delivery(BaseModel):
    stored: str  # Its name in the store.
    name: str
    delivered: bool
    arrival: int  # 0 for the oldest file.


_INDEX = TypeAdapter(list[Delivery])


def gather(role: str, found: Sequence[Found], dialect: Dialect, scratch: Path) -> dict[str, Path]:
    """The files by their names in the store, with an index of them under `<role>.json`."""
    sizes = Counter(file.size for file in found)
    firsts: dict[str | int, tuple[int, Found, Path]] = {}
    for place, file in sorted(enumerate(found), key=lambda pair: pair[1].modified):
        path = file.local(scratch / f"{role}-{place}")
        if file.delivered and time.time() - file.modified[0] < ARRIVING_SECONDS:
            _require_arrived(file, path, dialect)
        # Only files of one size can be copies, so most need not be read.
        content = keys.file_digest(path) if sizes[file.size] > 1 else file.size
        first = firsts.setdefault(content, (place, file, path))[1]
        if first is not file and file.size:
            progress.say(f"  {file.name} is a copy of {first.name}, and is left out", "yellow")

    files: dict[str, Path] = {}
    index: list[Delivery] = []
    for arrival, (_, file, path) in sorted(enumerate(firsts.values()), key=lambda one: one[1][0]):
        stored = f"{role}-{len(index):06}"
        files[stored] = path
        index.append(
            Delivery(stored=stored, name=file.name, delivered=file.delivered, arrival=arrival)
        )
    (scratch / f"{role}.json").write_bytes(_INDEX.dump_json(index))
    return files | {f"{role}.json": scratch / f"{role}.json"}


def deliveries(role: str, files: dict[str, Path]) -> list[Delivery]:
    return _INDEX.validate_json(files[f"{role}.json"].read_bytes())


def _require_arrived(file: Found, path: Path, dialect: Dialect) -> None:
    try:
        require_whole(path, file.name, dialect, delivered=True)
    except CutOffError as error:
        raise UnavailableError(f"{error}. It may still be arriving; try again") from None
