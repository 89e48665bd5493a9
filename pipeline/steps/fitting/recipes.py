"""What the keys of tuning, training and ranking say of the split."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from pipeline.config import Config
from pipeline.store import keys
from pipeline.store.outputs import Output

if TYPE_CHECKING:
    from pipeline.training.model import Model


def features_read(kind: type[Model], configs: Iterable[Config]) -> set[str]:
    """What the model reads of the items under any of these settings."""
    readers = {"attributes": kind.reads_attributes, "vectors": kind.reads_vectors}
    return {name for config in configs for name, reads in readers.items() if reads(config)}


def split_digest(split: Output, features: set[str]) -> str:
    """A step is not repeated when only features of the items change that it does not read."""
    digests = split.info["item_digests"]
    read = {name: digests[name] for name in features if digests[name]}
    if not read:
        return split.info["without_attributes"]
    if len(read) == sum(map(bool, digests.values())):
        return split.digest
    return keys.digest([split.info["without_attributes"], sorted(read.items())])
