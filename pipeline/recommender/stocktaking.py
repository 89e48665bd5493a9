"""Compares today's rows of the items with a split's catalogue."""

from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from pipeline.data.item_rows import item_rows
from pipeline.data.split import Array
from pipeline.data.split_files import SplitFiles
from pipeline.recommender.stock import Stock
from pipeline.store import keys


class Stocktaking:
    def __init__(self, files: SplitFiles, items: Path, reads_vectors: bool) -> None:
        rows, self._files = item_rows(items, None), files
        self._catalogue = files.items.head(files.output.info["catalogue"])
        on_sale = pl.col("available").fill_null(True) if "available" in rows else pl.lit(True)
        ids = self._catalogue["id"]
        self._sold_out = ids.is_in(rows.filter(~on_sale)["item"].implode()).arg_true()
        self._later = rows.clear()
        if reads_vectors and "vector" in rows and self._shares_vectors(rows):
            later = rows.filter(on_sale, ~pl.col("item").is_in(ids.implode())).sort("item")
            self._later = later.filter(np.asarray(later["vector"].to_numpy().any(1)))

    @cached_property
    def digest(self) -> str | None:
        """Of all that `stock` depends on beside the split. None if today's rows change nothing."""
        if self._sold_out.is_empty() and self._later.is_empty():
            return None
        later = self._later.select(pl.col("^(item|features|attributes)$"))
        return keys.digest([self._sold_out.to_list(), later.rows()])

    def stock(self) -> Stock:
        sold_out = self._sold_out.to_numpy().astype(np.int64)
        if self._later.is_empty():
            return Stock(sold_out, [])
        vectors = np.ascontiguousarray(self._later["vector"].to_numpy())
        return Stock(sold_out, self._later["item"].to_list(), vectors, self._attributes())

    def _shares_vectors(self, rows: pl.DataFrame) -> bool:
        """After a change of the text model, say, today's vectors mean nothing to the weights."""
        if "features" not in self._catalogue:
            return False
        then = self._catalogue.select("features", item="id")
        return not then.join(rows, ["item", "features"], "semi").is_empty()

    def _attributes(self) -> Array | None:
        """In the catalogue's columns, which follow the names' order. Others are left out."""
        if (known := self._files.split.task.attributes) is None:
            return None
        names = self._files.attribute_names
        pairs = self._later.select("attributes").with_row_index("row").explode("attributes")
        columns = pl.col("attributes").cast(pl.Enum(names), strict=False).to_physical()
        cells = pairs.select("row", columns).drop_nulls()
        matrix = np.zeros((len(self._later), known.shape[1]), known.dtype)
        matrix[cells["row"].to_numpy(), cells["attributes"].to_numpy()] = 1
        return matrix
