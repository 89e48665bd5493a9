"""Named objects, in a folder or on S3. Every write is one move: a reader never sees a part."""

import fcntl
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from obstore.exceptions import (
    AlreadyExistsError,
    GenericError,
    PermissionDeniedError,
    PreconditionError,
    UnauthenticatedError,
)
from obstore.store import LocalStore, S3Store

from pipeline import progress
from pipeline.errors import SeqbenchError, UnavailableError
from pipeline.settings import s3_store

if TYPE_CHECKING:
    from obstore import ObjectMeta

_LOCK = ".lock"
_SEAL_BYTES = hashlib.sha256().digest_size
# A server is silent until it has all of a part, so that limit covers the part's whole upload.
_UPLOAD_OPTIONS = {"read_timeout": "15m"}
_QUICK_UPLOAD_BYTES = 2**20


@contextmanager
def worded_faults() -> Iterator[None]:
    """obstore's messages go on with a debugging dump after their first line."""
    try:
        yield
    except (PermissionDeniedError, UnauthenticatedError) as error:
        reason = str(error).splitlines()[0]
        raise SeqbenchError(f"the store refuses access; check the credentials: {reason}") from None
    except (GenericError, OSError) as error:
        raise UnavailableError(f"the store failed: {str(error).splitlines()[0]}") from None


class Objects:
    @worded_faults()
    def __init__(self, location: str) -> None:
        self.location = location
        self.objects: LocalStore | S3Store
        self._uploads: LocalStore | S3Store
        if location.startswith("s3://"):
            self._folder = None
            self.objects = s3_store(location)
            self._uploads = s3_store(location, client_options=_UPLOAD_OPTIONS)
        elif "://" in location:
            raise SeqbenchError("SEQBENCH_STORE must be a folder or an s3:// address")
        else:
            self._folder = Path(location).expanduser().absolute()
            self.objects = LocalStore(self._folder, mkdir=True, automatic_cleanup=False)
            self._uploads = self.objects

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Objects) and other.location == self.location

    @worded_faults()
    def read(self, name: str) -> bytes | None:
        try:
            return bytes(self.objects.get(name).bytes())
        except FileNotFoundError:
            return None

    @worded_faults()
    def write(self, name: str, content: bytes | Path) -> None:
        size = content.stat().st_size if isinstance(content, Path) else len(content)
        (self.objects if size <= _QUICK_UPLOAD_BYTES else self._uploads).put(name, content)

    def write_sealed(self, name: str, content: bytes) -> None:
        """With its own checksum, for what no manifest covers, such as a checkpoint."""
        self.write(name, content + hashlib.sha256(content).digest())

    def read_sealed(self, name: str) -> bytes | None:
        """None if the object is absent or damaged."""
        if (sealed := self.read(name)) is None:
            return None
        content = sealed[:-_SEAL_BYTES]
        if hashlib.sha256(content).digest() != sealed[-_SEAL_BYTES:]:
            progress.say(f"{self.address(name)} is damaged, and is ignored.", "yellow")
            return None
        return content

    @worded_faults()
    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self.objects.delete(name)

    @worded_faults()
    def listing(self, folder: str | None = None) -> list[ObjectMeta]:
        return list(self.objects.list(folder).collect())

    @worded_faults()
    def claim(self, name: str, content: bytes) -> bytes:
        """Creates the object unless it exists, and returns what it now holds."""
        try:
            self.objects.put(name, content, mode="create")
        except AlreadyExistsError:
            return bytes(self.objects.get(name).bytes())
        except GenericError:
            if self._folder is None:
                # obstore repeats no conditional write that had no answer. A rival's settles it too.
                if (held := self.read(name)) is None:
                    raise
                return held
            # obstore creates by a hard link, which exFAT and many network mounts lack.
            return self._swap_on_disk(name, None, content)
        return content

    @worded_faults()
    def swap(self, name: str, old: bytes, new: bytes) -> bytes:
        """Writes `new`, unless the object holds anything but `old`. Returns what it now holds."""
        if self._folder:
            return self._swap_on_disk(name, old, new)
        try:
            answer = self.objects.get(name)
            version = answer.meta["e_tag"]
            if (held := bytes(answer.bytes())) != old:
                return held
            self.objects.put(name, new, mode={"e_tag": version})
        except FileNotFoundError, PreconditionError:
            return self.claim(name, new)
        return new

    def _swap_on_disk(self, name: str, old: bytes | None, new: bytes) -> bytes:
        """A disk has no conditional write. The lock lasts for one write, and ends with a kill."""
        with Path(self.address(_LOCK)).open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            held = self.read(name)
            if held is not None and held != old:
                return held
            self.write(name, new)
        return new

    def address(self, name: str) -> str:
        return str(self._folder / name) if self._folder else f"{self.location.rstrip('/')}/{name}"
