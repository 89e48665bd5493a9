"""Step outputs by key, in a folder or on S3, without locks.

An output is `<kind>/<key>/manifest.json` and the files of the attempt that it names. The manifest
is created last and only if absent, so a crash leaves no half result and a race has one winner.
"""

import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import obstore.store
from obstore.exceptions import (
    AlreadyExistsError,
    GenericError,
    PermissionDeniedError,
    UnauthenticatedError,
)
from pydantic import BaseModel, PrivateAttr

from pipeline.errors import SeqbenchError, UnavailableError
from pipeline.settings import Settings, s3_store
from pipeline.store import keys

if TYPE_CHECKING:
    from obstore import ObjectMeta

FORMAT = 1
MANIFEST = "manifest.json"
CHECKPOINT = "checkpoint.safetensors"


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
    info: dict[str, Any]
    _store: "Store" = PrivateAttr()

    @property
    def ref(self) -> str:
        return f"{self.kind}/{self.key}"

    def path(self, name: str) -> Path:
        """One of its files on this machine's disk. Do not change it."""
        return self._store.local_copy(self, name)

    def source(self, ref: str) -> "Output":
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


@contextmanager
def _worded_faults() -> Iterator[None]:
    """obstore's messages go on with a debugging dump after their first line."""
    try:
        yield
    except (PermissionDeniedError, UnauthenticatedError) as error:
        reason = str(error).splitlines()[0]
        raise SeqbenchError(f"the store refuses access; check the credentials: {reason}") from None
    except GenericError as error:
        raise UnavailableError(f"the store failed: {str(error).splitlines()[0]}") from None


class Store:
    def __init__(self, settings: Settings) -> None:
        self._home = settings.home
        self.location = location = settings.store or str(settings.home / "store")
        self.objects: obstore.store.LocalStore | obstore.store.S3Store
        if location.startswith("s3://"):
            self._folder = None
            self.objects = s3_store(location)
        elif "://" in location:
            raise SeqbenchError("SEQBENCH_STORE must be a folder or an s3:// address")
        else:
            self._folder = Path(location).expanduser().absolute()
            self.objects = obstore.store.LocalStore(
                self._folder, mkdir=True, automatic_cleanup=False
            )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Store) and other.location == self.location

    @_worded_faults()
    def read(self, name: str) -> bytes | None:
        try:
            return bytes(self.objects.get(name).bytes())
        except FileNotFoundError:
            return None

    @_worded_faults()
    def write(self, name: str, content: bytes | Path) -> None:
        """Replaces the object in one move: a reader sees the old content or the new."""
        self.objects.put(name, content)

    @_worded_faults()
    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self.objects.delete(name)

    @_worded_faults()
    def listing(self, folder: str | None = None) -> list["ObjectMeta"]:
        return list(self.objects.list(folder).collect())

    @_worded_faults()
    def claim(self, name: str, content: bytes) -> bytes:
        """Creates the object unless it exists, and returns what it now holds."""
        try:
            self.objects.put(name, content, mode="create")
        except AlreadyExistsError:
            return bytes(self.objects.get(name).bytes())
        return content

    def find(self, ref: str) -> Output | None:
        content = self.read(f"{ref}/{MANIFEST}")
        if content is None:
            return None
        return self._output(content)

    def _output(self, manifest: bytes) -> Output:
        output = Output.model_validate_json(manifest)
        if output.format > FORMAT:
            raise SeqbenchError(f"{output.ref} was stored by a newer seqbench; upgrade to read it")
        output._store = self
        return output

    def get(self, ref: str) -> Output:
        output = self.find(ref)
        if output is None:
            raise SeqbenchError(f"{ref} is not in the store; do all workers share SEQBENCH_STORE?")
        return output

    @_worded_faults()
    def local_copy(self, output: Output, name: str) -> Path:
        stored = f"{output.ref}/{output.attempt}/{name}"
        if self._folder:
            return self._folder / stored
        copy = self._home / "cache" / stored
        if not copy.exists():
            with self.scratch() as scratch:
                with (scratch / "part").open("wb") as file:
                    file.writelines(self.objects.get(stored).stream())
                if keys.file_digest(scratch / "part") != output.files[name]:
                    raise UnavailableError(f"{stored} came from the store with a wrong checksum")
                copy.parent.mkdir(parents=True, exist_ok=True)
                (scratch / "part").replace(copy)
        return copy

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
        key = keys.digest(recipe)
        ref = f"{kind}/{key}"
        if not force and (existing := self.find(ref)):
            return existing
        attempt = uuid.uuid4().hex[:12]
        with self.scratch() as folder:
            draft = Draft(folder, ref)
            build(draft)
            files = {path.name: draft.checksum(path.name) for path in sorted(folder.iterdir())}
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
            info=draft.info,
        )
        manifest = output.model_dump_json(indent=1).encode()
        if force:
            self.write(f"{ref}/{MANIFEST}", manifest)
        else:
            manifest = self.claim(f"{ref}/{MANIFEST}", manifest)
        return self._output(manifest)

    def _take(self, name: str, file: Path) -> None:
        """Stores a scratch file. On the same disk, that writes none of it again."""
        if self._folder is None:
            self.write(name, file)
            return
        stored = self._folder / name
        try:
            stored.parent.mkdir(parents=True, exist_ok=True)
            # As if made here and now: safetensors keeps others out, and `clean` goes by age.
            file.chmod(stored.parent.stat().st_mode & 0o666)
            file.touch()
            shutil.move(file, stored, shutil.copyfile)
        except OSError as error:
            raise UnavailableError(f"the store failed: {error}") from None
