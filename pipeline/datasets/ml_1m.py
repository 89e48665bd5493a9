"""MovieLens 1M: 1,000,209 ratings by 6,040 users, with genres."""

from pathlib import Path

from pipeline.datasets import Dataset, Tables
from pipeline.datasets._movielens import TERMS, item_table, read_ratings, read_rows
from pipeline.datasets._sources import Archive, obtain
from pipeline.settings import Settings

RATINGS = 1_000_209
SOURCES = (
    Archive(
        "https://files.grouplens.org/datasets/movielens/ml-1m.zip",
        "sha256:a6898adb50b9ca05aa231689da44c217cb524e7ebd39d264c56e2832f2c54e20",
        ("ml-1m/ratings.dat", "ml-1m/movies.dat"),
    ),
)


class Ml1m(Dataset):
    terms = TERMS
    has_attributes = True

    def locate(self, settings: Settings, folder: Path, scratch: Path) -> dict[str, Path]:
        return obtain("ml-1m", SOURCES, settings, scratch)

    def read(self, files: dict[str, Path], scratch: Path) -> Tables:
        rows = read_rows(files["movies.dat"], "::", 3)
        items = [(item, title, genres.split("|")) for item, title, genres in rows]
        return Tables(read_ratings(files["ratings.dat"], "::", RATINGS), item_table(items))
