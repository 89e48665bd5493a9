"""Step outputs by key, in a folder or on S3.

An output is `<kind>/<key>/manifest.json` and the files of the attempt that it names. The manifest
is created last and only if absent, so a crash leaves no half result and a race has one winner.
Files are checked as they are read. A damaged output has its manifest emptied, and is made again.
"""

import json
import os
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel, PrivateAttr

from pipeline import progress
from pipeline.errors import DamagedError, SeqbenchError
from pipeline.settings import Settings
from pipeline.store import keys
from pipeline.store.checksums import is_intact
from pipeline.store.objects import Objects, worded_faults

KEYED = False

FORMAT = 1
MANIFEST = "manifest.json"
CHECKPOINT = "checkpoint.safetensors"
# On a cache hit, a larger file is read only if its size or its time shows a change.
_SMALL_BYTES = 64 * 2**20


class Output(BaseModel):
    """A manifest."""

    format: int = FORMAT
    kind: str
    key: str
    digest: str  # Of the content. Later steps are keyed by this, not by `key`.
    attempt: str
    created: datetime
    recipe: dict[str, Any]
    files: dict[str, str]  # Name to SHA-256.
    sizes: dict[str, int] = {}  # Name to bytes. Early manifests have none.
    info: dict[str, Any]
    _store: Store = PrivateAttr()

    @property
    def ref(self) -> str:
        return f"{self.kind}/{self.key}"

    def path(self, name: str) -> Path:
        """One of its files on this machine's disk, or a DamagedError. Do not change it."""
        return self._store.local_copy(self, name)

    def link_into(self, folder: Path) -> None:
        """For a reader that wants all its files in one folder. Do not write through the links."""
        folder.mkdir(exist_ok=True)
        for name in self.files:
            (folder / name).symlink_to(self.path(name))

    def source(self, ref: str) -> Output:
        """Another output in the same store."""
        return self._store.get(ref)


@dataclass
class Draft:
    """An output being made: a step writes files into `folder` and facts into `info`."""

    folder: Path
    ref: str
    info: dict[str, Any] = field(default_factory=dict)
    digest: str | None = None  # Default: that of the files.
    _checksums: dict[str, str] = field(default_factory=dict, init=False)

    def checksum(self, name: str) -> str:
        """Of a file that is finished: it is read only once."""
        if name not in self._checksums:
            self._checksums[name] = keys.file_digest(self.folder / name)
        return self._checksums[name]


class Store(Objects):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings.store or str(settings.home / "store"))
        self._home = settings.home
        self._met: list[Output] | None = None

    def find(self, ref: str) -> Output | None:
        """None if its manifest is absent, damaged or discarded."""
        return self._output(ref, self.read(f"{ref}/{MANIFEST}") or b"")

    def get(self, ref: str) -> Output:
        name = f"{ref}/{MANIFEST}"
        manifest = self.read(name)
        if manifest is None:
            raise SeqbenchError(f"{ref} is not in the store; do all workers share SEQBENCH_STORE?")
        if output := self._output(ref, manifest):
            return output
        raise self._damage(ref, name)

    def _output(self, ref: str, manifest: bytes) -> Output | None:
        try:
            fields = json.loads(manifest)
            # First, as a newer format may have other fields, and must not pass for damage.
            if fields["format"] > FORMAT:
                raise SeqbenchError(f"{ref} was stored by a newer seqbench; upgrade to read it")
            output = Output.model_validate(fields)
        except ValueError, LookupError, TypeError:
            return None
        output._store = self
        return output

    @worded_faults()
    def local_copy(self, output: Output, name: str) -> Path:
        stored, checksum = f"{output.ref}/{output.attempt}/{name}", output.files[name]
        file = (self._folder or self._home / "cache") / stored
        if is_intact(file, checksum) or (
            self._folder is None and self._download(stored, checksum, file)
        ):
            return file
        self._discard(output)
        raise self._damage(output.ref, stored)

    def _download(self, name: str, checksum: str, copy: Path) -> bool:
        """False if the store lacks the object or holds another. A broken transfer raises."""
        try:
            answer = self.objects.get(name)
        except FileNotFoundError:
            return False
        with self.scratch() as scratch:
            with (scratch / "part").open("wb") as file:
                file.writelines(answer.stream())
            if keys.file_digest(scratch / "part") != checksum:
                return False
            copy.parent.mkdir(parents=True, exist_ok=True)
            (scratch / "part").replace(copy)
        return True

    def _discard(self, output: Output) -> None:
        """Only this attempt: another process may have made a sound one since."""
        name = f"{output.ref}/{MANIFEST}"
        manifest = self.read(name) or b""
        if (current := self._output(output.ref, manifest)) and current.attempt == output.attempt:
            self.swap(name, manifest, b"")

    def _damage(self, ref: str, name: str) -> DamagedError:
        return DamagedError(
            f"{self.address(name)} is damaged or missing; the next run of its step makes it again",
            ref,
        )

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        root = self._home / "scratch"
        root.mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(dir=root))
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def make(
        self, kind: str, recipe: dict[str, Any], build: Callable[[Draft], None], force: bool = False
    ) -> Output:
        """The output for this recipe, built only if the store lacks it or `force` is set."""
        output = self._make(kind, recipe, build, force)
        if self._met is not None:
            self._met.append(output)
        return output

    @contextmanager
    def noting(self) -> Iterator[list[Output]]:
        """Yields a list that gets all that `make` gives inside."""
        self._met = met = list[Output]()
        try:
            yield met
        finally:
            self._met = None

    def _make(
        self, kind: str, recipe: dict[str, Any], build: Callable[[Draft], None], force: bool
    ) -> Output:
        key = keys.digest(recipe)
        ref = f"{kind}/{key}"
        if not force and (existing := self.sound(ref)):
            return existing
        attempt = uuid.uuid4().hex[:12]
        with self.scratch() as folder:
            draft = Draft(folder, ref)
            build(draft)
            files = {path.name: draft.checksum(path.name) for path in sorted(folder.iterdir())}
            sizes = {name: (folder / name).stat().st_size for name in files}
            for name in files:
                self._take(f"{ref}/{attempt}/{name}", folder / name)
        output = Output(
            kind=kind,
            key=key,
            digest=draft.digest or keys.digest(files),
            attempt=attempt,
            created=datetime.now(UTC),
            recipe=recipe,
            files=files,
            sizes=sizes,
            info=draft.info,
        )
        name, manifest = f"{ref}/{MANIFEST}", output.model_dump_json(indent=1).encode()
        if force:
            self.write(name, manifest)
        held = manifest if force else self.claim(name, manifest)
        if winner := self._output(ref, held) or self._output(ref, self.swap(name, held, manifest)):
            return winner
        raise self._damage(ref, name)

    @worded_faults()
    def sound(self, ref: str) -> Output | None:
        """None if it is absent or damaged. On S3, damage shows only when a file is read."""
        manifest = self.read(f"{ref}/{MANIFEST}")
        if not manifest:
            return None
        output = self._output(ref, manifest)
        if output is None:
            damaged: Path | str | None = self.address(f"{ref}/{MANIFEST}")
        elif self._folder and (damaged := _damaged_file(self._folder / ref, output)):
            self._discard(output)
        else:
            return output
        progress.say(f"{damaged} is damaged or missing; making it again.", "yellow")
        return None

    @worded_faults()
    def _take(self, name: str, file: Path) -> None:
        """Stores a scratch file. On the same disk, that writes none of it again."""
        if self._folder is None:
            self.write(name, file)
            return
        stored = self._folder / name
        stored.parent.mkdir(parents=True, exist_ok=True)
        # As if made here and now: safetensors keeps others out, and `clean` goes by age.
        with suppress(PermissionError):  # From a disk that has no modes, such as exFAT.
            file.chmod(stored.parent.stat().st_mode & 0o666)
        file.touch()
        shutil.move(file, stored, shutil.copyfile)


def _damaged_file(folder: Path, output: Output) -> Path | None:
    """The manifest's time says when its large files were last known to be sound."""
    sound_at, read_large_file = (folder / MANIFEST).stat().st_mtime_ns, False
    for name, checksum in output.files.items():
        file = folder / output.attempt / name
        stat = file.stat() if file.is_file() else None
        if stat is None or stat.st_size != output.sizes.get(name, stat.st_size):
            return file
        is_large = stat.st_size >= _SMALL_BYTES
        if is_large and stat.st_ctime_ns <= sound_at:
            continue
        if not is_intact(file, checksum):
            return file
        read_large_file |= is_large
    if read_large_file:  # Or every run would read those of a store that was copied.
        with suppress(OSError):  # A read-only store stays usable.
            os.utime(folder / MANIFEST)
    return None
