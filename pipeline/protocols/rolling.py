"""Each date is tested on its own latest window, so that a schedule never asks an event twice."""

from pipeline.data.windows import WindowProtocol


class RollingProtocol(WindowProtocol):
    pass
