"""Amazon Beauty, 5-core: 198,502 reviews by 22,363 users, with item attributes and no times."""

from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from pipeline.data.dataset import Tables
from pipeline.datasets._downloads import Download
from pipeline.datasets._sources import NO_KNOWN_LICENCE, PublicDataset, RawFiles, Source
from pipeline.datasets._tables import check_count, item_table
from pipeline.errors import SeqbenchError

REVIEWS = 198_502
FOLDER = (
    "https://raw.githubusercontent.com/aHuiWang/CIKM2020-S3Rec/"
    "49a890dcb516c9ed3126564495234ea74d5cd566/data"
)
EVENTS = Download(f"{FOLDER}/Beauty.txt")
ATTRIBUTES = Download(f"{FOLDER}/Beauty_item2attributes.json")


class AmazonBeauty(PublicDataset):
    folder_name = "amazon-beauty"
    terms = (
        "Amazon Beauty is from Julian McAuley's review data, as prepared for S3-Rec. "
        f"{NO_KNOWN_LICENCE} Cite McAuley et al., SIGIR 2015, and Zhou et al., CIKM 2020."
    )
    has_attributes = True

    def sources(self) -> tuple[Source, ...]:
        return ((EVENTS, ATTRIBUTES),)

    def parse_files(self, files: RawFiles, scratch: Path) -> Tables:
        from pipeline.datasets._lines import read_sequences

        events = read_sequences(files[EVENTS.name])
        check_count(EVENTS.name, events, REVIEWS)
        try:
            table = TypeAdapter(dict[str, list[int]]).validate_json(
                files[ATTRIBUTES.name].read_bytes()
            )
        except ValidationError as error:
            raise SeqbenchError(
                f"{ATTRIBUTES.name} is not JSON that gives each item a list of numbers: "
                f"{error.errors()[0]['msg']}"
            ) from None
        items = item_table([(item, None, list(map(str, ids))) for item, ids in table.items()])
        return Tables(events, items)
