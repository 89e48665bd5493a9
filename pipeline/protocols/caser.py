"""Each user's first 70% trains, 10% validates, and the last 20% are the targets of one query."""

from pipeline.config import Share
from pipeline.data.protocol import QueryRule, ShareProtocol, at


class CaserProtocol(ShareProtocol):
    metrics = (
        "map",
        *at((1, 5, 10), "precision", "recall"),
        *at((10,), "list_map", "ndcg", "ild", "coverage"),
    )

    validation_from: Share = 0.7
    test_from: Share = 0.8
    queries: QueryRule = "whole-part"
    refit: bool = True
    select_by: str = "map"
