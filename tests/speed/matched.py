"""Our settings, and our log, for the work that a peer does in one epoch."""

import math

import numpy as np

from pipeline.split import Log, offsets_of, ragged_range

CASER_AUTHORS = {
    "dim": 50,
    "window": 5,
    "targets": 3,
    "negatives": 3,
    "batch_size": 512,
    "learning_rate": 1e-3,
}
SASREC = {"dim": 64, "layers": 2, "heads": 2, "max_length": 200, "dropout": 0.1}
SASREC_ROWS = 128


def sasrec_work(log):
    """Peers train on each user's latest events only, and count a batch in rows, not positions.

    Returns those events, and the batch size that takes about as many steps over them.
    """
    lengths = np.diff(log.offsets).clip(max=SASREC["max_length"] + 1)
    kept = ragged_range(log.offsets[1:] - lengths, lengths)
    latest = Log(log.items[kept], log.gaps[kept], offsets_of(lengths))
    return latest, math.ceil(len(kept) / math.ceil(len(lengths) / SASREC_ROWS))
