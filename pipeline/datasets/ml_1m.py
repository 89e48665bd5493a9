"""MovieLens 1M: 1,000,209 ratings by 6,040 users, with genres."""

from pathlib import Path

from pipeline.data.dataset import Tables
from pipeline.datasets._downloads import Download
from pipeline.datasets._movielens import TERMS, read_ratings, read_rows
from pipeline.datasets._sources import PublicDataset, RawFiles, Source
from pipeline.datasets._tables import item_table

RATINGS = 1_000_209
ARCHIVE = Download(
    "https://files.grouplens.org/datasets/movielens/ml-1m.zip",
    "sha256:a6898adb50b9ca05aa231689da44c217cb524e7ebd39d264c56e2832f2c54e20",
    ("ml-1m/ratings.dat", "ml-1m/movies.dat"),
)


class Ml1m(PublicDataset):
    folder_name = "ml-1m"
    terms = TERMS
    has_attributes = True

    def sources(self) -> tuple[Source, ...]:
        return ((ARCHIVE,),)

    def parse_files(self, files: RawFiles, scratch: Path) -> Tables:
        rows = read_rows(files["movies.dat"], "::", 3)
        items = [(item, title, genres.split("|")) for item, title, genres in rows]
        return Tables(read_ratings(files["ratings.dat"], scratch, "::", RATINGS), item_table(items))
