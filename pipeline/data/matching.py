"""How a value in a benchmark file is matched with the text of a cell."""

from collections.abc import Iterable

import polars as pl


def folded(text: pl.Expr) -> pl.Expr:
    return text.str.normalize("NFKC").str.strip_chars().str.to_lowercase()


def is_any_of(text: pl.Expr, values: Iterable[str | int]) -> pl.Expr:
    """Whatever the case and the spaces around it. A whole number also matches 4.0."""
    cell = folded(text).fill_null("")
    return pl.any_horizontal(
        (cell.str.replace(r"[.,]0+$", "") if type(value) is int else cell)
        == folded(pl.lit(str(value)))
        for value in values
    )
