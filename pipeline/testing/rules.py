"""The rules of the contract. Each returns what is wrong, or None."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from pipeline.data.split import Array, Split
from pipeline.definition.saving_check import require_rebuilt
from pipeline.errors import SeqbenchError, reason
from pipeline.testing.samples import places_from_the_end, queries_of, scrambled
from pipeline.testing.specimen import ITEMS, USERS, Specimen, answers, history_of
from pipeline.training.embedding import SequenceModel
from pipeline.training.randomness import seeded
from pipeline.training.sequences import Sequences
from pipeline.training.settings import Between
from pipeline.training.tensors import Tensors

_STEPS, _MAX_HISTORY = 7, 3
_ROUNDING = 1e-4


def causality(specimen: Specimen) -> str | None:
    """A sequence model's state at a step depends on no later step."""
    if not isinstance(trained := specimen.training.model, SequenceModel):
        return None
    model, split = copy.deepcopy(trained), specimen.split  # Training mode may change buffers.
    width, queries = min(_STEPS, model.max_length), split.queries["test"]
    log = scrambled(split.log, np.ones(len(split.log.items), bool), ITEMS)
    batch, other = (
        history_of(one, queries).latest(width) for one in (split, replace(split, log=log))
    )

    def states(sequences: Sequences) -> Array:
        with torch.no_grad(), seeded(0):
            return model.states_of(sequences).float().numpy()

    for training in (False, True):
        model.train(training)
        whole, when = states(batch), " in training mode" if training else ""
        for cut in sorted({1, width // 2, width - 1} - {0, width}):
            for change, changed in _other_futures(batch, other, cut, shorter=not training):
                if not _close(whole[:, :cut], states(changed)[:, :cut]):
                    return (
                        f"{change} changes the states up to step {cut}{when}, so training can see "
                        "its targets. Mask attention and filters, and let no norm span the steps"
                    )
    return None


def _other_futures(
    batch: Sequences, other: Sequences, cut: int, shorter: bool
) -> Iterator[tuple[str, Sequences]]:
    for name, column in batch.columns.items():
        changed = {name: torch.cat([column[:, :cut], other.columns[name][:, cut:]], 1)}
        yield f"the column '{name}' of later steps", replace(batch, columns=batch.columns | changed)
    if shorter:  # Dropout would draw anew for another shape.
        heads = {name: column[:, :cut] for name, column in batch.columns.items()}
        yield "the number of later steps", replace(batch, columns=heads)


def no_leak(specimen: Specimen) -> str | None:
    """No answer depends on what a query hides, and no weight on the test part."""
    split, short = specimen.split, specimen.sample(hide_seen=False, max_history=_MAX_HISTORY)
    back, remedy = places_from_the_end(split.log), "Read events only through `history`'s methods"
    # The validation queries, as they also have an event after the target.
    queries = split.queries["validation"]

    model, future = specimen.training.model, _scrambled(split, back < 2)
    if not np.array_equal(answers(model, split, queries), answers(model, future, queries)):
        return f"its answers change with a query's target or with later events. {remedy}"

    model = specimen.train(replace(short, refit=False)).model
    past = _scrambled(short, (back < 2) | (back >= 2 + _MAX_HISTORY))
    past.log.gaps[back == 1 + _MAX_HISTORY] = 12345  # It tells of the event before.
    if not np.array_equal(answers(model, short, queries), answers(model, past, queries)):
        return f"its answers change with events from before the protocol's max_history. {remedy}"

    test = replace(split.queries["test"], targets=np.zeros(USERS, np.int32))
    other = replace(_scrambled(split, back == 0), queries=split.queries | {"test": test})
    changed = _changed(specimen.training.weights, specimen.train(other).weights)
    if changed and not _repeated_differs(specimen):
        return f"the test events change {changed}. Learn only from the `events` that it is given"
    return None


def save_and_load(specimen: Specimen) -> str | None:
    """A copy that is rebuilt from the saved weights answers as the trained model does."""
    history = history_of(specimen.split, specimen.split.queries["test"])
    try:
        require_rebuilt(specimen.training.model, history)
    except SeqbenchError as error:
        return str(error)
    return None


def batch_size(specimen: Specimen) -> str | None:
    """A query's answer is the same each time, whichever queries are asked with it."""
    model, split, queries = specimen.training.model, specimen.split, specimen.split.queries["test"]
    together = answers(model, split, queries)
    if not np.array_equal(together, answers(model, split, queries, seed=1)):
        return "it answers the same queries differently each time. Draw only if `self.training`"
    for size in (1, 7):
        if not _close(together, answers(model, split, queries, size)):
            return (
                f"its answers in batches of {size} differ from those in one batch of {USERS}. "
                "Look for a sum, a softmax or a norm over the rows, and for padding that is read"
            )
    return None


def seed(specimen: Specimen) -> str | None:
    """The seed decides the weights, also if training is stopped and resumed."""
    if changed := _repeated_differs(specimen):
        return (
            f"two trainings with one seed differ in {changed}. Look for a generator that has no "
            "seed, such as `default_rng()`, and for state that is kept outside the model"
        )
    first = specimen.training
    if first.first_checkpoint:
        resumed = specimen.train(specimen.split, first.first_checkpoint)
        if changed := _changed(first.weights, resumed.weights):
            return (
                f"a training that is resumed after its first epoch differs in {changed}. Keep all "
                "that changes in training, such as a count of steps, in an nn.Buffer"
            )
    return None


def new_user(specimen: Specimen) -> str | None:
    """It answers a user whom training never met."""
    queries = replace(queries_of([3], [[0]]), users=np.array([USERS]))
    try:
        answers(specimen.training.model, specimen.split, queries)
    except Exception as error:
        return (
            f"it fails for a user whom training never met ({reason(error)}). Such a user has the "
            "number `task.users`, for which `Table` has a spare row"
        )
    return None


def search_space(specimen: Specimen) -> str | None:
    """It names settings, and values that they take."""
    kind, fields = specimen.kind, specimen.kind.Settings.model_fields
    required = {key: value for key, value in specimen.given.items() if fields[key].is_required()}
    for key, space in kind.search_space.items():
        for value in (space.low, space.high) if isinstance(space, Between) else space:
            try:
                kind.Settings.parse(required | {key: value}, f"{key} = {value}")
            except SeqbenchError as error:
                return f"tuning would try {error}"
    return None


def _scrambled(split: Split, hidden: Array) -> Split:
    return replace(split, log=scrambled(split.log, hidden, ITEMS))


def _repeated_differs(specimen: Specimen) -> str | None:
    return _changed(specimen.training.weights, specimen.train(specimen.split).weights)


def _changed(one: Tensors, other: Tensors) -> str | None:
    """The name of the first tensor that differs, in quotes."""

    def same(left: Tensor, right: Tensor | None) -> bool:
        if right is None or left.shape != right.shape:
            return False
        return bool(((left == right) | (left.isnan() & right.isnan())).all())

    return next((f"'{name}'" for name in one if not same(one[name], other.get(name))), None)


def _close(one: Array, other: Array) -> bool:
    sizes = np.abs(one[np.isfinite(one) & (one != 0)])
    # The median, as a few scores may be huge only to keep their items out.
    usual = float(np.median(sizes)) if len(sizes) else 0.0
    return np.allclose(one, other, rtol=_ROUNDING, atol=_ROUNDING * usual)


RULES: dict[str, Callable[[Specimen], str | None]] = {
    "causality": causality,
    "no leak": no_leak,
    "save and load": save_and_load,
    "batch size": batch_size,
    "seed": seed,
    "new user": new_user,
    "search space": search_space,
}
