"""The trainer of the peers that are built on Lightning, which ships under two names."""

import time
from contextlib import suppress

from tests.speed.pace import Pace, TimeIsUpError


def trainer(lightning, epochs, callbacks=()):
    return lightning.Trainer(
        max_epochs=epochs,
        callbacks=list(callbacks),
        devices=1,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )


def time_fit(lightning, fit, budget):
    """`fit` takes a trainer."""
    paces = []  # Not on the callback, which a peer may copy along with the trainer.

    class Pacer(lightning.Callback):
        def on_train_epoch_start(self, trainer, module):
            paces.append(Pace(trainer.num_training_batches, budget, warm_up=1))

        def on_train_batch_end(self, *_):
            paces[0].step()

    with suppress(TimeIsUpError):
        fit(trainer(lightning, 1, [Pacer()]))
    return paces[0].figures()


def fit_whole(lightning, fit, epochs):
    """Returns what `fit` does, and its seconds."""
    started = time.perf_counter()
    return fit(trainer(lightning, epochs)), time.perf_counter() - started
