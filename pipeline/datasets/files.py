"""Your own events: any `[[datasets]]` table that has a `path`."""

from pathlib import Path

from pipeline.config import Config
from pipeline.datasets import Dataset, Tables
from pipeline.errors import SeqbenchError
from pipeline.settings import Settings


class Columns(Config):
    user: str = "user"
    item: str = "item"
    time: str = "time"


class Files(Dataset):
    path: str
    columns: Columns = Columns()

    def locate(self, settings: Settings, folder: Path, scratch: Path) -> dict[str, Path]:
        paths = sorted(folder.glob(self.path))
        if not paths:
            raise SeqbenchError(f"no file matches {folder / self.path}")
        return {f"{number:06}-{path.name}": path for number, path in enumerate(paths)}

    def read(self, files: dict[str, Path], scratch: Path) -> Tables:
        import polars as pl

        rows = pl.concat(pl.scan_csv(path, infer_schema=False) for path in files.values())
        time = pl.col(self.columns.time).cast(pl.Int64).mul(10**9).cast(pl.Datetime("ns", "UTC"))
        return Tables(rows.select(user=self.columns.user, item=self.columns.item, time=time))
