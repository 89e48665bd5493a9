"""What the keys of tuning, training and ranking say of the split and the seed."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from pipeline.config import Config
from pipeline.definition import plugins
from pipeline.store import keys
from pipeline.store.outputs import Output

if TYPE_CHECKING:
    from pipeline.training.model import Model


def features_read(kind: type[Model], configs: Iterable[Config]) -> set[str]:
    """What the model reads of the items under any of these settings."""
    readers = {"attributes": kind.reads_attributes, "vectors": kind.reads_vectors}
    return {name for config in configs for name, reads in readers.items() if reads(config)}


def seed_of(name: str, kind: type[Model], seed: int) -> int:
    """One for all seeds, if the model draws nothing. A subclass of ours may have added a draw."""
    from pipeline.training.model import TrainedModel

    draws = kind.uses_seed if plugins.is_own(name) else issubclass(kind, TrainedModel)
    return seed if draws else 0


def split_digest(split: Output, features: set[str]) -> str:
    """A step is not repeated when only features of the items change that it does not read."""
    digests = split.info["item_digests"]
    read = {name: digests[name] for name in features if digests[name]}
    if not read:
        return split.info["without_attributes"]
    if len(read) == sum(map(bool, digests.values())):
        return split.digest
    return keys.digest([split.info["without_attributes"], sorted(read.items())])
