"""The 5-core datasets as prepared for S3-Rec, which most later papers take over unchanged."""

import codecs
import hashlib
from pathlib import Path
from typing import ClassVar

from pydantic import TypeAdapter, ValidationError

from pipeline.data.dataset import Tables
from pipeline.datasets._downloads import Download
from pipeline.datasets._sources import NO_KNOWN_LICENCE, PublicDataset, RawFiles, Source
from pipeline.datasets._tables import check_count, item_table
from pipeline.errors import SeqbenchError

FOLDER = (
    "https://raw.githubusercontent.com/aHuiWang/CIKM2020-S3Rec/"
    "49a890dcb516c9ed3126564495234ea74d5cd566/data"
)
AMAZON_TERMS = (
    "It is from Julian McAuley's Amazon review data, as prepared for S3-Rec. "
    f"{NO_KNOWN_LICENCE} Cite McAuley et al., SIGIR 2015, and Zhou et al., CIKM 2020."
)


class TextDownload(Download):
    def matches(self, path: Path) -> bool:
        """Git and editors on Windows change line ends, and no event with them."""
        text = path.read_bytes().removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")
        return self.checksum == f"sha256:{hashlib.sha256(text).hexdigest()}"


class S3RecDataset(PublicDataset):
    has_attributes = True

    stem: ClassVar[str]  # Of both files' names.
    event_count: ClassVar[int]
    events_sha256: ClassVar[str]
    attributes_sha256: ClassVar[str]

    def sources(self) -> tuple[Source, ...]:
        events = TextDownload(f"{FOLDER}/{self.stem}.txt", f"sha256:{self.events_sha256}")
        attributes = TextDownload(
            f"{FOLDER}/{self.stem}_item2attributes.json", f"sha256:{self.attributes_sha256}"
        )
        return ((events, attributes),)

    def parse_files(self, files: RawFiles, scratch: Path) -> Tables:
        from pipeline.data.reading.lines import read_sequences

        sequences, attributes = (files[one.name] for one in self.sources()[0])
        events = read_sequences(sequences)
        check_count(sequences.name, events, self.event_count)
        try:
            table = TypeAdapter(dict[str, list[int]]).validate_json(
                attributes.read_bytes().removeprefix(codecs.BOM_UTF8)
            )
        except ValidationError as error:
            raise SeqbenchError(
                f"{attributes.name} is not JSON that gives each item a list of numbers: "
                f"{error.errors()[0]['msg']}"
            ) from None
        items = item_table([(item, None, list(map(str, ids))) for item, ids in table.items()])
        return Tables(events, items)
