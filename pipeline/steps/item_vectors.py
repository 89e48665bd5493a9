"""Turns items' text and ready-made vectors into one vector for each."""

import hashlib

import numpy as np
import polars as pl

from pipeline.errors import NotEnoughDataError
from pipeline.steps.embedding import TextModel
from pipeline.store import keys


def with_vectors(items: pl.DataFrame, model: TextModel | None) -> pl.DataFrame:
    """`vector` joins the embedded `text` and the ready-made one. A part has length 1, or is 0.

    `features` digests what it is made from, as embeddings vary by machine; null if from nothing.
    """
    parts, sources = [], []
    if model:
        texts = items["text"].drop_nulls().unique().sort()
        if texts.is_empty():
            raise NotEnoughDataError("no item has any text in the columns that `text` names")
        embedded = pl.DataFrame({"text": texts, "vector": model.embed(texts.to_list())})
        parts.append(
            items.select("text").join(embedded, on="text", how="left", maintain_order="left")[
                "vector"
            ]
        )
        sources.append([text and [model.identity, text] for text in items["text"]])
    if "vector" in items.columns:
        parts.append(ready := items["vector"])
        rows = zip(ready.is_not_null(), ready.to_numpy().astype("<f4"), strict=True)
        sources.append(
            [hashlib.sha256(row.tobytes()).hexdigest() if has else None for has, row in rows]
        )
    if not parts:
        return items
    features = [keys.digest(one) if any(one) else None for one in zip(*sources, strict=True)]
    return items.select(
        "item",
        "title",
        "attributes",
        pl.Series("vector", np.hstack([_normalised(part) for part in parts])),
        pl.Series("features", features, pl.String),
        pl.col("^(available|since|time)$"),
    )


def _normalised(vectors: pl.Series) -> np.ndarray:
    numbers = np.nan_to_num(vectors.to_numpy())  # A missing vector arrives as NaNs.
    lengths = np.sqrt(np.einsum("ij,ij->i", numbers, numbers, dtype=np.float64))[:, None]
    return np.divide(numbers, lengths, out=numbers, where=lengths > 0, casting="same_kind")
