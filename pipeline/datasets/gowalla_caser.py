"""Gowalla as the Caser authors filtered it: the only cut that compares with their table."""

from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import PositiveInt

from pipeline.data.dataset import Tables
from pipeline.datasets._downloads import Download
from pipeline.datasets._sources import NO_KNOWN_LICENCE, PublicDataset, RawFiles, Source
from pipeline.errors import SeqbenchError

if TYPE_CHECKING:
    import polars as pl

FOLDER = (
    "https://raw.githubusercontent.com/graytowne/rank_distill/"
    "4fb52376858b22f89f8d2b8b59e19b46fa6584a0/datasets/gowalla/test"
)
TRAIN = Download(f"{FOLDER}/train.txt")
TEST = Download(
    f"{FOLDER}/test.txt", "sha256:5cc03ad74b486933568f5153eeb9715c1c469b9bcafff1b3524fdd8605a366bc"
)


class GowallaCaser(PublicDataset):
    folder_name = "gowalla-caser"
    terms = (
        "This cut of Gowalla is from the Caser authors' repository graytowne/rank_distill. "
        f"{NO_KNOWN_LICENCE} Cite Tang and Wang, WSDM 2018, and Cho, Myers and Leskovec, KDD 2011."
    )

    # The authors filtered it already; any more would move their cut.
    min_user_events: PositiveInt = 1
    min_item_events: PositiveInt = 1

    def sources(self) -> tuple[Source, ...]:
        return ((TRAIN, TEST),)

    def parse_files(self, files: RawFiles, scratch: Path) -> Tables:
        import polars as pl

        from pipeline.data.reading.lines import read_pairs

        train, test = read_pairs(files["train.txt"]), read_pairs(files["test.txt"])
        _require_the_authors_cut(train, test)
        return Tables(pl.concat([train, test]))


def _require_the_authors_cut(train: pl.LazyFrame, test: pl.LazyFrame) -> None:
    """The `caser` protocol must hold out exactly test.txt, or the paper's figures do not apply."""
    import polars as pl

    counts = train.group_by("user").len("train")
    counts = counts.join(test.group_by("user").len("test"), "user", "full", coalesce=True)
    first_80_percent = ((pl.col("train") + pl.col("test")) * 4 + 4) // 5
    others = counts.fill_null(0).filter(pl.col("train") != first_80_percent).sort("user").collect()
    if len(others):
        raise SeqbenchError(
            f"train.txt is not the first 80% of the events of {len(others):,} users, such as "
            f"'{others['user'][0]}'. It may be cut off, or from the authors' validation folder: "
            f"get {TRAIN.url}"
        )
