"""Amazon Toys, 5-core: 167,597 reviews by 19,412 users, with item attributes and no times."""

from pipeline.datasets._s3rec import AMAZON_TERMS, S3RecDataset


class AmazonToys(S3RecDataset):
    folder_name = "amazon-toys"
    terms = AMAZON_TERMS

    stem = "Toys_and_Games"
    event_count = 167_597
    events_sha256 = "176c680c688d497598c4a89a03b402c0fe78d795e5db335c2e78dd5f2d778a3f"
    attributes_sha256 = "d371acd25101eedac04afc727626464b7acec770c4eda708705d51eb76eb1ad0"
