"""What the gate asks of one model, and what it makes of the answer."""

from dataclasses import dataclass
from typing import Literal

from pipeline.data.sample import LEVEL
from pipeline.ledger.facts import Comparison, Gap, Round, Version
from pipeline.store.names import occasion

WAY_OUT = "Mend it, or accept it with `seqbench promote`."
_SEE_THE_DATA = "Look at the data, or accept it with `seqbench promote`."

Culprit = Literal["data", "model"]


@dataclass(frozen=True)
class Question:
    """A comparison that a verdict needs."""

    subject: Version
    accepted: Version
    metric: str

    @property
    def is_of_served_fit(self) -> bool:
        return self.subject.id == self.accepted.id

    @property
    def is_unchanged(self) -> bool:
        """Whether both have the same code and settings."""
        return self.subject.design == self.accepted.design

    @property
    def bar(self) -> str:
        """What the subject is held to, for a sentence."""
        if self.is_of_served_fit:
            return "its tested weights"
        return f"its weights of {occasion(self.accepted.as_of)}"


@dataclass(frozen=True)
class Judgement:
    state: Literal["passed", "failed", "pending"]
    text: str = ""
    question: Question | None = None  # Set if it is open, or worth asking again.
    culprit: Culprit | None = None
    is_doubtful: bool = False  # It fell by more than the margin, but within noise.


def weigh(made: Comparison, question: Question, one: Round, is_exposed: bool) -> Judgement | None:
    """None if nothing was compared. `is_exposed`: only the subject was fitted on faulty data."""
    assert one.guard
    margin, then = one.guard.margin, question.bar

    def is_real(gap: Gap) -> bool:
        # Bonferroni's correction, so that no model's verdict depends on another's.
        return gap.fall > margin and gap.p_value * len(one.models) < LEVEL

    if made.error:
        text = f"it could not be compared with {then} ({made.error}). {WAY_OUT}"
        return Judgement("failed", text, question, "model")
    if not made.weights:
        return None
    figure = f"{made.metric} is {made.weights.figure:.4f}"
    if question.is_of_served_fit:
        figure = f"the fit to be served has seen the test window, yet its {figure}"
    same = f"on the same {made.weights.queries:,} queries" + " with a history" * bool(one.window)
    beside = f"{figure}, and {then} get {made.weights.other:.4f} {same}"
    bar = f"by more than {margin * 100:g}% and more than noise"
    if is_real(made.weights):
        if is_exposed and question.is_unchanged and not question.is_of_served_fit:
            why = "Its code and settings are the same, but it has been fitted on faulty data since."
            text = f"{beside}: worse {bar}. {why} {_SEE_THE_DATA}"
            return Judgement("failed", text, culprit="data")
        return Judgement("failed", f"{beside}: worse {bar}. {WAY_OUT}", culprit="model")
    if made.pop and is_real(made.pop):
        text = (
            f"{figure}, and pop gets {made.pop.other:.4f}: its lead is under half of what "
            f"{then} had, {bar}."
        )
        if question.is_unchanged or made.weights.fall <= margin:  # Then those have lost it too.
            return Judgement("failed", f"{text} {_SEE_THE_DATA}", culprit="data")
        return Judgement("failed", f"{text} {WAY_OUT}", culprit="model")
    return Judgement("passed", f"{beside}.", is_doubtful=made.weights.fall > margin)
