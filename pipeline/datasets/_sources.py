"""Finds a public dataset's files: in SEQBENCH_RAW_DIR, else from each source in turn."""

import shutil
import zipfile
import zlib
from abc import abstractmethod
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import ClassVar

from pipeline import progress
from pipeline.data.dataset import Dataset, Tables
from pipeline.datasets import _downloads
from pipeline.datasets._downloads import Download
from pipeline.errors import SeqbenchError, UnavailableError
from pipeline.settings import Settings

RawFiles = dict[str, Path]
Source = tuple[Download, ...]  # All of these together are the dataset.

NO_KNOWN_LICENCE = (
    "No licence for it is known here: check with its publisher before you share it or use it "
    "commercially."
)


class PublicDataset(Dataset):
    """Archives stay packed until they are read, so a cached run only takes their digest."""

    folder_name: ClassVar[str]

    @abstractmethod
    def sources(self) -> tuple[Source, ...]:
        """The publisher's first."""

    @abstractmethod
    def parse_files(self, files: RawFiles, scratch: Path) -> Tables:
        """`files` holds an archive's members in its place, by their names without folders."""

    def locate(self, settings: Settings, folder: Path, scratch: Path) -> RawFiles:
        at_hand = settings.raw_dir / self.folder_name if settings.raw_dir else None
        kept = settings.home / "downloads" / self.folder_name
        if at_hand and (files := self._first_whole(lambda one: _at_hand(one, at_hand))):
            return files
        if files := self._first_whole(lambda one: _downloaded(one, kept)):
            return files

        failures = []
        for source in self.sources():
            try:
                return self._download(source, settings, kept, scratch)
            except UnavailableError as error:
                failures.append(str(error))
                progress.say(f"  could not download {error}", "yellow")
        wanted = " and ".join(one.advice for one in self.sources()[0])
        place = at_hand or f"<folder>/{self.folder_name}/, with SEQBENCH_RAW_DIR=<folder>"
        raise UnavailableError(
            f"could not get {self.folder_name} ({'; '.join(failures)}). "
            f"Download {wanted} yourself, into {place}"
        )

    def read(self, files: RawFiles, scratch: Path) -> Tables:
        files = dict(files)
        for source in self.sources():
            for one in source:
                if one.members and one.name in files:
                    files |= _unpack(files.pop(one.name), one.members, scratch)
        return self.parse_files(files, scratch)

    def _first_whole(self, find: Callable[[Download], RawFiles]) -> RawFiles:
        for source in self.sources():
            if all(found := [find(one) for one in source]):
                return {name: path for files in found for name, path in files.items()}
        return {}

    def _download(self, source: Source, settings: Settings, kept: Path, scratch: Path) -> RawFiles:
        kept.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=kept) as folder:
            files = {one.name: Path(folder, one.name) for one in source}
            for one in source:
                try:
                    one.save(settings, Path(folder))
                except UnavailableError as error:
                    raise UnavailableError(f"{one.name}: {error}") from None
            if not all(one.checksum for one in source):
                # Only reading it tells the dataset from half of it, or from a proxy's page.
                try:
                    self.read(files, scratch)
                except SeqbenchError as error:
                    raise UnavailableError(str(error)) from None
            return {name: path.replace(kept / name) for name, path in files.items()}


def _downloaded(one: Download, folder: Path) -> RawFiles:
    path = folder / one.name
    return {one.name: path} if path.is_file() and one.matches(path) else {}


def _at_hand(one: Download, folder: Path) -> RawFiles:
    loose = [PurePosixPath(member).name for member in one.members]
    for names in (loose, one.members, *([name] for name in one.other_names)):
        if names and all((folder / name).is_file() for name in names):
            return {PurePosixPath(name).name: folder / name for name in names}
    files = _downloaded(one, folder)
    if not files and (folder / one.name).exists():
        raise SeqbenchError(
            f"{folder / one.name} does not have the publisher's checksum ({one.checksum}); "
            "it may be cut off. Download it again."
        )
    return files


def _unpack(path: Path, members: tuple[str, ...], scratch: Path) -> RawFiles:
    """Writes only the members asked for, under names that the archive has no say in."""
    files = {}
    try:
        with zipfile.ZipFile(path) as archive:
            for member in members:
                if member not in archive.namelist():
                    raise SeqbenchError(f"{path.name} does not hold {member}")
                # zipfile never yields more than the size that the archive states.
                if archive.getinfo(member).file_size > _downloads.MAX_BYTES:
                    raise SeqbenchError(
                        f"{member} in {path.name} unpacks to more than the limit of "
                        f"{_downloads.MAX_BYTES:,} bytes"
                    )
                name = PurePosixPath(member).name
                files[name] = scratch / name
                with archive.open(member) as packed, files[name].open("wb") as file:
                    shutil.copyfileobj(packed, file)
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise SeqbenchError(f"{path.name} is damaged or cut off ({error}); get it again") from None
    return files
