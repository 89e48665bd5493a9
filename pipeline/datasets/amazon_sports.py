"""Amazon Sports, 5-core: 296,337 reviews by 35,598 users, with item attributes and no times."""

from pipeline.datasets._s3rec import AMAZON_TERMS, S3RecDataset


class AmazonSports(S3RecDataset):
    folder_name = "amazon-sports"
    terms = AMAZON_TERMS

    stem = "Sports_and_Outdoors"
    event_count = 296_337
    events_sha256 = "2a095e0648872beb9982408958290f5d655db5be2911c3756b5446de9f0b8de2"
    attributes_sha256 = "7fb10733ac4f1811384a52144cdefa7fcc7536fa80a7232c5da9bd789155c34b"
