"""Gowalla: SNAP's 6.4 million check-ins. For the Caser paper's figures, see gowalla-caser."""

from pathlib import Path

from pydantic import PositiveInt

from pipeline.data.dataset import Repeats, Tables
from pipeline.datasets._downloads import Download
from pipeline.datasets._sources import NO_KNOWN_LICENCE, PublicDataset, RawFiles, Source
from pipeline.datasets._tables import check_count, read_events

CHECK_INS = 6_442_892
FILE = Download(
    "https://snap.stanford.edu/data/loc-gowalla_totalCheckins.txt.gz",
    "md5:8ebd5ed2dd376d8982987c49429cb9f9",
    other_names=("loc-gowalla_totalCheckins.txt", "Gowalla_totalCheckins.txt"),
)


class Gowalla(PublicDataset):
    folder_name = "gowalla"
    terms = (
        "Gowalla is from the Stanford Network Analysis Project, and holds real people's locations. "
        f"{NO_KNOWN_LICENCE} Cite Cho, Myers and Leskovec, KDD 2011."
    )

    min_user_events: PositiveInt = 15
    min_item_events: PositiveInt = 15
    repeats: Repeats = "first"

    def sources(self) -> tuple[Source, ...]:
        return ((FILE,),)

    def parse_files(self, files: RawFiles, scratch: Path) -> Tables:
        (path,) = files.values()
        events = read_events("read_gowalla.sql", path, scratch)
        check_count(path.name, events, CHECK_INS, allow_part=True)
        return Tables(events)
