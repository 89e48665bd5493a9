"""The keys of a benchmark file that say when it runs."""

from pipeline.config import Config


class Scheduling(Config):
    schedule: str | None = None
