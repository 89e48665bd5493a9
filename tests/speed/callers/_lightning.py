"""The trainer of the peers that are built on Lightning, which ships under two names."""

import time
from contextlib import suppress

from tests.speed.pace import Pace, TimeIsUpError


def trainer(lightning, limits, callbacks=()):
    return lightning.Trainer(
        **limits,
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
        fit(trainer(lightning, {"max_epochs": 1}, [Pacer()]))
    return paces[0].figures()


def fit_whole(lightning, fit, epochs, minutes=None):
    """Returns what `fit` does, with its seconds and epochs."""
    limits = {"max_epochs": epochs, "max_time": minutes and {"minutes": minutes}}
    started, limited = time.perf_counter(), trainer(lightning, limits)
    return fit(limited), {"seconds": time.perf_counter() - started, "epochs": limited.current_epoch}
