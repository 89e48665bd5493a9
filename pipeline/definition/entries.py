"""The tables of a benchmark file that name a dataset, protocol, model or re-ranker."""

import itertools
import math
import re
import unicodedata
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, model_validator

from pipeline.data.dataset import Dataset
from pipeline.data.protocol import Protocol
from pipeline.definition import plugins
from pipeline.definition.search_space import Axis
from pipeline.errors import SeqbenchError
from pipeline.rerankers import Reranker

KEYED = False

MAX_SWEEP = 200


def _check_label(label: str) -> str:
    # Datasets' and protocols' labels become the names of folders and files.
    composed = unicodedata.normalize("NFC", label)  # A separate accent is not a letter.
    if not re.fullmatch(r"\w[\w .+:=-]{0,119}", composed) or ".." in label:
        raise ValueError(
            f"'{label}' cannot be a label: use up to 120 letters, digits, spaces and _ . + : = -, "
            "starting with a letter or digit"
        )
    return label


def _check_model_label(label: str) -> str:
    # A spreadsheet would run a cell that starts like a formula, and --models splits at commas.
    if not re.fullmatch(r"[^\s=+@,-][^,]{0,119}(?<! )", label) or not label.isprintable():
        raise ValueError(
            f"{label!r} cannot be a label: use up to 120 printable characters, with no comma, "
            "no space at either end and none of = + - @ at the start"
        )
    return label


Label = Annotated[str, AfterValidator(_check_label)]
ModelLabel = Annotated[str, AfterValidator(_check_model_label)]


def group_of(label: str) -> str:
    """A model's label as written, before a sweep added its values."""
    return label.partition(":")[0]


class Entry(BaseModel):
    """A table that names a plug-in. Its other keys are that plug-in's settings."""

    model_config = ConfigDict(frozen=True, extra="allow")
    family: ClassVar[plugins.Family]

    name: str
    label: Label

    @model_validator(mode="before")
    @classmethod
    def _label_by_name(cls, values: Any) -> Any:
        if isinstance(values, str):
            raise ValueError(f'expected a table, such as {{ name = "{values}" }}')
        if not isinstance(values, dict):
            return values
        if not isinstance(values.get("name"), str):
            raise ValueError(f'a {cls.family} needs a name, written as name = "..."')
        return {"label": values["name"].rpartition(":")[2]} | values

    @classmethod
    def own_keys(cls) -> set[str]:
        """Those that the table takes whichever plug-in it names."""
        return set(cls.model_fields)

    @property
    def settings(self) -> dict[str, Any]:
        return dict(self.model_extra or {})

    @property
    def plugin(self) -> str:
        return self.name

    def _configured(self) -> Any:
        if plugins.is_own(self.plugin):
            raise plugins.unknown(self.family, self.plugin, plugins.files(self.family))
        return self._with_settings(plugins.load(self.family, self.plugin))

    def _with_settings(self, kind: Any) -> Any:
        return kind.parse(self.settings, f"{self.family} '{self.label}'", self.own_keys())


class DatasetEntry(Entry):
    family = "dataset"

    @classmethod
    def own_keys(cls) -> set[str]:
        return super().own_keys() | {"path", "parts"}

    @property
    def plugin(self) -> str:
        return "files" if self.settings.keys() & {"path", "parts"} else self.name

    def load(self) -> Dataset:
        return self._configured()


class ProtocolEntry(Entry):
    family = "protocol"

    datasets: tuple[str, ...] | None = None

    _folder: Path = Path()  # Private, as the benchmark file has no say in it.

    def place_in(self, folder: Path) -> None:
        """Tells it where its benchmark file lies, beside which an own protocol is looked for."""
        self._folder = folder

    def load(self) -> Protocol:
        kind = plugins.load("protocol", self.name, self._folder)
        if not issubclass(kind, Protocol):
            raise SeqbenchError(
                f"the protocol '{self.name}' must subclass pipeline.protocols.OwnProtocol"
            )
        if missing := ", ".join(sorted(kind.__abstractmethods__)):
            raise SeqbenchError(f"the protocol '{self.name}' must define {missing}")
        return self._with_settings(kind)


class RerankEntry(Entry):
    family = "reranker"

    def load(self) -> Reranker:
        return self._configured()


class ModelEntry(Entry):
    family = "model"

    label: ModelLabel
    rerank: RerankEntry | None = None
    datasets: tuple[str, ...] | None = None
    protocols: tuple[str, ...] | None = None
    tune: bool = True
    search_space: dict[str, Axis] | None = None  # In place of the model's own.
    tuned_from: str | None = None
    of: tuple[str, ...] | None = None  # A blend's members, by label.

    @model_validator(mode="after")
    def _only_a_blend_has_members(self) -> Self:
        place = f"model '{self.label}'"
        if self.name != plugins.BLEND:
            if self.of is not None:
                raise ValueError(f'{place} has `of`, which is only for name = "blend"')
            return self
        given = [key for key in ("search_space", "tuned_from") if getattr(self, key) is not None]
        for key in [*self.settings, *given]:
            raise ValueError(f"{place} has '{key}', but a blend's only setting is `of`")
        if not self.of or len(self.of) < 2:
            raise ValueError(f'{place} needs the labels of at least two models, as of = ["a", "b"]')
        for label in (one for one in self.of if self.of.count(one) > 1):
            raise ValueError(f"{place} names '{label}' more than once in `of`")
        return self

    @model_validator(mode="after")
    def _search_space_has_an_effect(self) -> Self:
        if self.search_space is None:
            return self
        place = f"model '{self.label}' has a search_space"
        if not self.tune:
            raise ValueError(f"{place} and tune = false; remove one of them")
        if self.tuned_from is not None:
            raise ValueError(f"{place}, but with tuned_from it is not searched; sweep its settings")
        for key in sorted(self.search_space.keys() & self.settings.keys()):
            raise ValueError(f"{place} with '{key}', and also sets it; remove one of them")
        return self

    @property
    def group(self) -> str:
        return group_of(self.label)

    def applies_to(self, dataset: DatasetEntry, protocol: ProtocolEntry) -> bool:
        return dataset.label in (self.datasets or [dataset.label]) and protocol.label in (
            self.protocols or [protocol.label]
        )

    def swept(self) -> list[Self]:
        """One entry for each combination of the settings that are given as lists."""
        rerank = self.rerank.settings if self.rerank else {}
        axes = {key: v for key, v in (self.settings | rerank).items() if isinstance(v, list)}
        count = math.prod(map(len, axes.values()))
        if not 1 <= count <= MAX_SWEEP:
            raise ValueError(
                f"model '{self.label}' sweeps {count:,} settings, not 1 to {MAX_SWEEP}"
            )
        entries = []
        for values in itertools.product(*axes.values()):
            table, label = self.model_dump(), self.label
            for key, value in zip(axes, values, strict=True):
                (table["rerank"] if key in rerank else table)[key] = value
                label += f":{key}=" + re.sub(r"[^\w.+-]+", "_", str(value).lower()).strip("_")
            entries.append(self.model_validate(table | {"label": label}))
        return entries
