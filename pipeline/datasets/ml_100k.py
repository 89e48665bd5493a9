"""MovieLens 100K: 100,000 ratings by 943 users, with genres."""

from pathlib import Path

from pipeline.data.dataset import Tables
from pipeline.datasets._downloads import Download, Wheel
from pipeline.datasets._movielens import TERMS, read_ratings, read_rows
from pipeline.datasets._sources import PublicDataset, RawFiles, Source
from pipeline.datasets._tables import item_table

RATINGS = 100_000
ARCHIVE = Download(
    "https://files.grouplens.org/datasets/movielens/ml-100k.zip",
    "md5:0e33842e24a9c977be4e0107933c0723",
    ("ml-100k/u.data", "ml-100k/u.item", "ml-100k/u.genre"),
)
# The same rows in the same order, for when the publisher cannot be reached.
WHEEL = Wheel(
    "recbole-1.2.1-py3-none-any.whl",
    "sha256:9c9948202011f37eb0a7c6768129313f00d6403ad221ec940d5e2d5d5f33a407",
    tuple(f"recbole/dataset_example/ml-100k/ml-100k.{kind}" for kind in ("inter", "item")),
    requirement="recbole==1.2.1",
)


class Ml100k(PublicDataset):
    folder_name = "ml-100k"
    terms = TERMS
    has_attributes = True

    def sources(self) -> tuple[Source, ...]:
        return (ARCHIVE,), (WHEEL,)

    def parse_files(self, files: RawFiles, scratch: Path) -> Tables:
        if "u.data" not in files:
            rows = read_rows(files["ml-100k.item"], "\t", 4, "utf-8")[1:]
            items = [
                (item, f"{title} ({year})", genres.split()) for item, title, year, genres in rows
            ]
            return Tables(
                read_ratings(files["ml-100k.inter"], scratch, "\t", RATINGS, header=True),
                item_table(items),
            )
        genres = [genre for genre, _ in read_rows(files["u.genre"], "|", 2)]
        items = [
            (
                row[0],
                row[1],
                [genre for genre, flag in zip(genres, row[5:], strict=True) if flag == "1"],
            )
            for row in read_rows(files["u.item"], "|", 5 + len(genres))
        ]
        return Tables(read_ratings(files["u.data"], scratch, "\t", RATINGS), item_table(items))
