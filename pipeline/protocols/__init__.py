"""Protocols, one a file: how events are cut into parts and what is asked of a model.

What is exported here is all that an own protocol needs.
"""

from pipeline.config import Instant, Share
from pipeline.data.candidates import CandidateRule
from pipeline.data.protocol import OwnProtocol, QueryRule

__all__ = ["CandidateRule", "Instant", "OwnProtocol", "QueryRule", "Share"]
