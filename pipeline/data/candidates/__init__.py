"""Ranking each query's targets among a few negatives, in place of the whole catalogue.

This module holds only the settings and the names, so that planning imports nothing heavy.
"""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, StrictInt, model_validator

from pipeline.data.reading import Dialect

MOST_SAMPLED = 10_000
_MARK = "sampled_"


class CandidateRule(Dialect):
    sampled: Annotated[StrictInt, Field(ge=1, le=MOST_SAMPLED)] | None = None
    by: Literal["uniform", "popularity"] = "uniform"
    seed: NonNegativeInt = 0
    path: Annotated[str, Field(min_length=1)] | None = None
    part: Literal["both", "test"] = "both"  # That the file serves.

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.sampled is None) == (self.path is None):
            raise ValueError('give either sampled, as { sampled = 100 }, or { path = "..." }')
        for key in ("part", *Dialect.model_fields) if self.sampled else ():
            if getattr(self, key) != CandidateRule.model_fields[key].default:
                raise ValueError(f"{key} is for a file of negatives, so it needs path")
        return self


def is_sampled(metric: str) -> bool:
    return metric.rpartition(":")[2].startswith(_MARK)


def marked(metric: str, sampled: bool) -> str:
    """A metric's name or reference, such as `sampled_hr_at_10`, with that mark or without it.

    With a name of its own, a sampled figure cannot be taken for one over the whole catalogue.
    """
    file, colon, name = metric.rpartition(":")
    return file + colon + _MARK * sampled + name.removeprefix(_MARK)


def marked_like(metric: str, other: str) -> str:
    return marked(metric, is_sampled(other))


def negatives_in_words(split_info: dict[str, Any]) -> str | None:
    """Those of a test query. None if it is answered from the whole catalogue."""
    if not (rule := split_info["protocol"].get("candidates")):
        return None
    counts = split_info["negatives"]["test"]
    count = " to ".join(dict.fromkeys(f"{counts[end]:,}" for end in ("least", "most")))
    drawn = {"uniform": "drawn uniformly", "popularity": "drawn by popularity"}[rule["by"]]
    return f"{count} negatives {'from a file' if 'file' in rule else drawn}"
