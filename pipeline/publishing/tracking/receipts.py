"""Lets a run that changes nothing skip the sync, which takes longer than all the rest of it.

A receipt holds while the view is the same, and neither the embedded database nor the artifacts
that the sync looked at have been touched. Without one, the sync runs, which is always safe.
"""

from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from pipeline.publishing.tracking.artifacts import local_folder
from pipeline.publishing.tracking.links import Origin, sqlite_file, tracking_uri
from pipeline.store import keys
from pipeline.store.names import slug

_HEADER_BYTES = 100  # They hold SQLite's count of changes.


class Receipt(BaseModel):
    experiment_id: str
    parent_id: str | None  # The run with the report of the date in hand.
    artifacts: list[str]  # The addresses of the runs whose files were checked.
    seal: str = ""


def find_receipt(origin: Origin, view: str) -> Receipt | None:
    with suppress(OSError, ValidationError):
        receipt = Receipt.model_validate_json(_path(origin).read_bytes())
        if receipt.seal == _seal(origin, view, receipt):
            return receipt
    return None


def keep_receipt(origin: Origin, view: str, receipt: Receipt) -> None:
    with suppress(OSError):
        if seal := _seal(origin, view, receipt):
            _path(origin).parent.mkdir(parents=True, exist_ok=True)
            _path(origin).write_text(receipt.model_copy(update={"seal": seal}).model_dump_json())


def _path(origin: Origin) -> Path:
    return origin.settings.home / "synced" / f"{slug(origin.benchmark)}.json"


def _seal(origin: Origin, view: str, receipt: Receipt) -> str | None:
    database = sqlite_file(tracking_uri(origin.settings))
    folders = list(map(local_folder, receipt.artifacts))
    if not database or None in folders:
        return None
    files = [*database.parent.glob(f"{database.name}-*"), database]
    files += [file for folder in folders if folder for file in folder.rglob("*")]
    states = sorted((str(file), (s := file.stat()).st_size, s.st_mtime_ns) for file in files)
    with database.open("rb") as opened:
        return keys.digest(
            [view, keys.library_versions(["mlflow"]), states, opened.read(_HEADER_BYTES).hex()]
        )
