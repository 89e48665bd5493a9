"""How a run's steps ended: all that passes between them, in a process or through Airflow."""

from datetime import datetime

from pydantic import BaseModel

from pipeline.definition.plan import Plan


class Ending(BaseModel):
    # When the files that it stems from were read. Doing the step again does not change that.
    read_at: datetime
    fingerprint: str | None = None  # Of the split that it stems from.
    ref: str | None = None  # Its output in the store, or else:
    reason: str | None = None
    starved: bool = False  # It failed for too little data.


class Walk(BaseModel):
    """A step that is not among `endings` lacked an input, or was killed."""

    endings: dict[str, Ending] = {}

    @property
    def refs(self) -> dict[str, str]:
        return {step_id: one.ref for step_id, one in self.endings.items() if one.ref}

    @property
    def failures(self) -> dict[str, str]:
        return {step: one.reason for step, one in self.endings.items() if one.reason is not None}

    @property
    def starved(self) -> set[str]:
        return {step_id for step_id, one in self.endings.items() if one.starved}

    def __contains__(self, step_id: object) -> bool:
        """Whether the step has an output."""
        return bool(isinstance(step_id, str) and (one := self.endings.get(step_id)) and one.ref)

    def failures_by_title(self, steps: Plan) -> dict[str, str]:
        return {steps[step_id].title: why for step_id, why in self.failures.items()}
