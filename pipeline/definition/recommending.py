"""The table [recommend] of a benchmark file, which are also the options of `seqbench recommend`."""

from collections.abc import Sequence
from pathlib import PurePath
from typing import Annotated

from pydantic import AfterValidator, Field, field_validator

from pipeline.config import Config
from pipeline.data.reading import Dialect
from pipeline.definition.entries import DatasetEntry, ProtocolEntry
from pipeline.errors import SeqbenchError
from pipeline.metrics import MAX_CUTOFF

KEYED = False

Pair = tuple[DatasetEntry, ProtocolEntry]


def _on_disk(path: str) -> str:
    if not path or "://" in path:
        raise ValueError("give the path of a file on a disk")
    return path


def _of_a_table(path: str) -> str:
    if PurePath(path).suffix.lower() not in (".parquet", ".csv"):
        raise ValueError(f"'{path}' must end in .parquet or .csv")
    return path


Read = Annotated[str, AfterValidator(_on_disk)]
Written = Annotated[Read, AfterValidator(_of_a_table)]


class Recommending(Config):
    """Paths start from the benchmark file's folder."""

    out: Written
    k: Annotated[int, Field(ge=1, le=MAX_CUTOFF, strict=True)] = 10
    users: Read | None = None
    only: Read | None = None
    encoding: str = "utf-8"  # Of those two.
    item_vectors: Written | None = None
    # Whose champion, if the file has several splits.
    dataset: str | None = None
    protocol: str | None = None

    @field_validator("encoding")
    @classmethod
    def _is_known(cls, encoding: str) -> str:
        return Dialect(encoding=encoding).encoding

    def is_for(self, dataset: DatasetEntry, protocol: ProtocolEntry) -> bool:
        return self.dataset in (None, dataset.label) and self.protocol in (None, protocol.label)

    def split_among(self, splits: Sequence[Pair]) -> Pair:
        """The one that it is for, or an error."""
        meant = [split for split in splits if self.is_for(*split)]
        if len(meant) != 1:
            names = ", ".join(f"{d.label} / {p.label}" for d, p in meant or splits)
            raise SeqbenchError(
                f"whose champion is to recommend? Name the dataset and the protocol of one of: "
                f"{names}"
            )
        return meant[0]
