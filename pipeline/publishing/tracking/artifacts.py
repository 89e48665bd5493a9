"""A run's files. Those on this disk are reached by the run's own address.

MLflow's client remembers each run's folder for the life of the process, also after the home moves.
"""

import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit
from urllib.request import url2pathname

from pipeline.errors import UnavailableError

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run


def local_folder(address: str) -> Path | None:
    parts = urlsplit(address)
    return Path(url2pathname(parts.path)) if parts.scheme in ("", "file") else None


def upload(client: MlflowClient, run: Run, source: Path) -> None:
    """A file or a folder, under its own name."""
    if not (folder := local_folder(run.info.artifact_uri)):
        client.log_artifact(run.info.run_id, str(source))
        return
    try:
        for file in filter(Path.is_file, [source, *source.rglob("*")]):
            target = folder / file.relative_to(source.parent)
            target.parent.mkdir(parents=True, exist_ok=True)
            # Whole or not at all, as someone may be loading the model.
            draft = shutil.copyfile(file, target.with_name(f".{uuid.uuid4().hex}"))
            draft.replace(target)
    except OSError as error:
        raise UnavailableError(f"cannot write MLflow's artifacts: {error}") from None


def download(client: MlflowClient, run: Run, name: str, target: Path) -> Path | None:
    """A file at the top of the run's, into the folder `target`. None if it is gone."""
    if name not in listing(client, run):
        return None
    if folder := local_folder(run.info.artifact_uri):
        return Path(shutil.copyfile(folder / name, target / name))
    return Path(client.download_artifacts(run.info.run_id, name, str(target)))


def listing(client: MlflowClient, run: Run, under: str = "", deep: bool = False) -> dict[str, int]:
    """Sizes by path. Unless `deep`, folders are listed in place of their files."""
    return dict(_entries(client, run, under, deep))


def _entries(client: MlflowClient, run: Run, under: str, deep: bool) -> Iterator[tuple[str, int]]:
    if folder := local_folder(run.info.artifact_uri):
        found = [
            (path.relative_to(folder).as_posix(), path.is_dir(), path.stat().st_size)
            for path in (folder / under).glob("[!.]*")
        ]
    else:
        entries = client.list_artifacts(run.info.run_id, under or None)
        found = [(entry.path, entry.is_dir, entry.file_size or 0) for entry in entries]
    for path, is_folder, size in found:
        if is_folder and deep:
            yield from _entries(client, run, path, deep)
        else:
            yield path, size
