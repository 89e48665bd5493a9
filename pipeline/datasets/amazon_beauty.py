"""Amazon Beauty, 5-core: 198,502 reviews by 22,363 users, with item attributes and no times."""

from dataclasses import replace

from pipeline.datasets._s3rec import AMAZON_TERMS, S3RecDataset
from pipeline.datasets._sources import Source


class AmazonBeauty(S3RecDataset):
    folder_name = "amazon-beauty"
    terms = AMAZON_TERMS

    stem = "Beauty"
    event_count = 198_502
    events_sha256 = "226cce9c3105299ca0db9615d7d3fb32b3175e90da43100ae352599f0f0107b8"
    attributes_sha256 = "129e40f67486f6877eff0f5318cfa8530ee8ac23d8b0d1de04e1bb7a2ba0b2d4"

    def sources(self) -> tuple[Source, ...]:
        """A copy at hand needs only the layout and the count, so that one in use stays valid."""
        (files,) = super().sources()
        return (tuple(replace(one, other_names=(one.name,)) for one in files),)
