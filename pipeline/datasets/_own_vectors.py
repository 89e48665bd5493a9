"""Ready-made vectors, from a list in each cell: typed, or written as text."""

import polars as pl

from pipeline.data.reading.table import ROW, FileTable, text_of


def parse_vectors(table: FileTable, size: int | None) -> pl.DataFrame:
    """ROW, item and vector, of the rows that have one. `size` is that of earlier files' vectors."""
    if table.type_of("vector").is_nested():
        numbers = pl.col("vector")
        if getattr(table.type_of("vector"), "inner", pl.Struct).is_nested():
            table.refuse(pl.lit(True), "vector", "is not a flat list of numbers")
    else:
        text = text_of("vector").str.replace(r"(?s)^[\[({]\s*(.*?),?\s*[\])}]$", "$1")
        # One kind of mark divides a cell, or `0,1 0,2` would pass for four numbers.
        numbers = text.str.extract_all(r"\S+")
        for mark in ",;|":
            parts = text.str.split(mark).list.eval(pl.element().str.strip_chars())
            numbers = pl.when(text.str.contains(mark, literal=True)).then(parts).otherwise(numbers)
        numbers = pl.when(text_of("vector") != "").then(numbers)
    # Through 64 bits, so that text gives the same numbers as typed doubles.
    numbers = numbers.cast(pl.List(pl.Float64), strict=False).cast(pl.List(pl.Float32))
    rows = table.rows.select(ROW, "item", vector=numbers).drop_nulls("vector").collect()
    lengths = rows["vector"].list.len()
    size = size or max(lengths.mode(), default=0)
    sound = rows["vector"].list.eval(pl.element().is_finite().fill_null(False))
    for at in (~sound.list.all()).arg_true().head(1):
        problem = f"entry {sound[at].arg_min() + 1} of the vector is not a finite number like 0.25"
        raise table.error(rows[ROW][at], "vector", problem)
    for at in (lengths != size).arg_true().head(1):
        problem = f"the vector has a length of {lengths[at]}, and the others of {size}"
        raise table.error(rows[ROW][at], "vector", problem)
    if len(rows) and size < 2:
        raise table.error(rows[ROW][0], "vector", "a cell must hold a whole list of numbers")
    return rows.with_columns(pl.col("vector").list.to_array(size))
