"""All that goes into a report's section. Imports nothing that draws."""

from collections.abc import Sequence
from dataclasses import dataclass

from pipeline.publishing.bulletin import Bulletin
from pipeline.publishing.trend import DateFigures
from pipeline.store import keys
from pipeline.store.outputs import Output
from pipeline.store.result import Result


class ShownDate(DateFigures, frozen=True):
    state: str  # Of its verdict.
    champion: str | None  # The entry that held the alias after it.


@dataclass(frozen=True)
class Material:
    results: Sequence[Result]
    bulletin: Bulletin
    audit: Output | None
    trend: Sequence[ShownDate]
    select_by: str
    sign: int  # 1 if a higher `select_by` is better, else -1.
    failed: list[str]
    papers: dict[str, dict[str, dict[str, float]]]  # By source, model and metric.
    file: str  # What `seqbench run` takes.
    shows_user_ids: bool

    @property
    def digest(self) -> str:
        return keys.digest(
            [
                # A forced run keeps a result's identity and changes its costs.
                [(one.identity, one.metrics) for one in self.results],
                [one.model_dump_json() for one in (self.bulletin, *self.trend)],
                self.audit and self.audit.digest,
                [
                    self.select_by,
                    self.sign,
                    self.failed,
                    self.papers,
                    self.file,
                    self.shows_user_ids,
                ],
            ]
        )
