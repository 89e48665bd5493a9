"""Yelp, 5-core: 316,354 reviews by 30,431 users, with repeats, item attributes and no times."""

from pipeline.datasets._s3rec import S3RecDataset


class Yelp(S3RecDataset):
    folder_name = "yelp"
    terms = (
        "It is from the Yelp Open Dataset, as prepared for S3-Rec. Yelp's terms of use apply: "
        "read them at https://www.yelp.com/dataset. Others report that they allow only "
        "non-commercial, academic use, and no redistribution. Cite Zhou et al., CIKM 2020."
    )

    stem = "Yelp"
    event_count = 316_354
    events_sha256 = "724b219106b81dd2349027da997334ddb6da9fe2f152ad6e0d97a93170f7caed"
    attributes_sha256 = "f25acd5e1e680e0b22fd4e3f4fb6be4b2a7461e9222610616e3e1ee6702dd58d"
