"""What an artefact says of itself: what ran, with what, on what, and what came out."""

import json
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from pipeline.definition.entries import DatasetEntry
from pipeline.errors import SeqbenchError
from pipeline.store.outputs import Output

FORMAT = 1
MANIFEST = "artefact.json"


class DataFacts(BaseModel):
    fingerprint: str
    counts: dict[str, int]  # The events, users and items that the split keeps.
    files: list[str]  # The SHA-256 of each file of own data.

    @classmethod
    def of(cls, dataset: DatasetEntry, raw: Output, split: Output) -> Self:
        own = raw.files if dataset.plugin == "files" else {}
        return cls(
            fingerprint=split.digest,
            counts=split.info["after"],
            # Not the index of their names.
            files=sorted(digest for name, digest in own.items() if not name.endswith(".json")),
        )

    def __str__(self) -> str:
        sizes = ", ".join(f"{count:,} {name}" for name, count in self.counts.items())
        return f"the fingerprint {self.fingerprint[:12]} ({sizes})"


class Claims(BaseModel):
    """The test figures on one split."""

    dataset: str
    protocol: str
    data: DataFacts
    figures: dict[str, dict[str, list[float]]]  # By model and metric, one for each seed.


class Manifest(BaseModel):
    format: int = FORMAT
    benchmark: str  # The file's name.
    code: list[str]
    data_files: dict[str, str]  # Of the code, which are left out. Each one's SHA-256.
    as_of: str | None
    seeds: list[int]
    ours: str | None
    metrics: list[str]
    versions: dict[str, str]  # Of Python, seqbench and the libraries that compute the figures.
    hardware: list[str]
    splits: list[Claims]

    @classmethod
    def read(cls, folder: Path) -> Self:
        if folder.is_file():
            raise SeqbenchError(f"{folder} is a file; unpack the artefact, and name its folder")
        path = folder / MANIFEST
        if not path.is_file():
            raise SeqbenchError(f"there is no {path}; name the folder of an unpacked artefact")
        try:
            fields = json.loads(path.read_bytes())
            if fields["format"] > FORMAT:
                raise SeqbenchError(f"{path} was written by a newer seqbench; upgrade to rerun it")
            manifest = cls.model_validate(fields)
            if not all(map(is_inside, [manifest.benchmark, *manifest.code, *manifest.data_files])):
                raise ValueError
        except ValueError, LookupError, TypeError:
            raise SeqbenchError(f"{path} is damaged; unpack the artefact again") from None
        return manifest


def is_inside(path: str) -> bool:
    """Whether it stays in the folder that it starts from."""
    return not (path.startswith(("/", "~")) or "://" in path or ".." in Path(path).parts)
