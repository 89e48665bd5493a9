"""Each user's last 10% are predicted one by one, each from the 9 events before it."""

from typing import Literal

from pydantic import PositiveInt

from pipeline.config import Share
from pipeline.data.protocol import QueryRule, ShareProtocol


class IdsrProtocol(ShareProtocol):
    validation_from: Share = 0.8
    test_from: Share = 0.9
    queries: QueryRule = "each-event"
    seen: Literal["auto", "hidden", "ranked"] = "ranked"
    max_history: PositiveInt | None = 9
