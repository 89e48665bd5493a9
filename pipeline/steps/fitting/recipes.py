"""What the keys of tuning, training and ranking say of the split."""

from pipeline.store.outputs import Output


def split_digest(split: Output, with_attributes: bool) -> str:
    """A step that reads no item attributes is not repeated when only they change."""
    return split.digest if with_attributes else split.info["without_attributes"]
