"""Foursquare TSMC2014: check-ins in New York or Tokyo, with venue categories."""

from pathlib import Path
from typing import Literal

from pydantic import PositiveInt

from pipeline.data.dataset import Repeats, Tables
from pipeline.datasets._downloads import Download
from pipeline.datasets._sources import NO_KNOWN_LICENCE, PublicDataset, RawFiles, Source
from pipeline.datasets._tables import check_count, first_categories, read_events, require_header

URL = "http://www-public.imtbs-tsp.eu/~zhang_da/pub/dataset_tsmc2014.zip"
STEMS = {"nyc": "dataset_TSMC2014_NYC", "tokyo": "dataset_TSMC2014_TKY"}
CHECK_INS = {"nyc": 227_428, "tokyo": 573_703}
CSV_HEADER = (
    "userId,venueId,venueCategoryId,venueCategory,latitude,longitude,timezoneOffset,utcTimestamp"
)


class Foursquare(PublicDataset):
    folder_name = "foursquare"
    terms = (
        "Foursquare TSMC2014 is from Dingqi Yang, and holds real people's locations. "
        f"{NO_KNOWN_LICENCE} Cite Yang et al., IEEE Transactions on SMC, 2015."
    )
    has_attributes = True

    city: Literal["nyc", "tokyo"] = "nyc"
    min_user_events: PositiveInt = 10
    min_item_events: PositiveInt = 10
    repeats: Repeats = "first"

    def sources(self) -> tuple[Source, ...]:
        stem = STEMS[self.city]
        members = (f"dataset_tsmc2014/{stem}.txt",)
        return ((Download(URL, members=members, other_names=(f"{stem}.csv",)),),)

    def parse_files(self, files: RawFiles, scratch: Path) -> Tables:
        ((name, path),) = files.items()
        layout = {"separator": "\t", "header": False, "quote": ""}
        if name.endswith(".csv"):
            require_header(path, CSV_HEADER)
            layout = {"separator": ",", "header": True, "quote": '"'}
        events = read_events("read_foursquare.sql", path, scratch, **layout)
        check_count(name, events, CHECK_INS[self.city], allow_part=True)
        return Tables(events.drop("category"), first_categories(events))
