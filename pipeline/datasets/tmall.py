"""Tmall: the purchases in the IJCAI-15 log, with categories. The download needs a login."""

from pathlib import Path

from pydantic import PositiveInt

from pipeline.data.dataset import Repeats, Tables
from pipeline.datasets._downloads import BehindLogin
from pipeline.datasets._sources import PublicDataset, RawFiles, Source
from pipeline.datasets._tables import first_categories, read_events, require_header

ARCHIVE = BehindLogin(
    "data_format1.zip",
    members=("data_format1/user_log_format1.csv",),
    page="https://tianchi.aliyun.com/dataset/42",
)
HEADER = "user_id,item_id,cat_id,seller_id,brand_id,time_stamp,action_type"
PURCHASE = 2
YEAR = 2015  # The competition's: the log names none.


class Tmall(PublicDataset):
    folder_name = "tmall"
    terms = (
        "The Tmall log is from Alibaba's Tianchi, for the IJCAI-15 repeat buyers competition. The "
        "terms you accepted there apply; do not redistribute it."
    )
    has_attributes = True

    min_user_events: PositiveInt = 10
    min_item_events: PositiveInt = 10
    repeats: Repeats = "first"

    def sources(self) -> tuple[Source, ...]:
        return ((ARCHIVE,),)

    def parse_files(self, files: RawFiles, scratch: Path) -> Tables:
        (path,) = files.values()
        require_header(path, HEADER)
        events = read_events("read_tmall.sql", path, scratch, year=YEAR, purchase=PURCHASE)
        return Tables(events.drop("category"), first_categories(events))
