"""Pairs of settings, ours and a peer's, that ask for the same work."""

import math
from dataclasses import dataclass

import numpy as np
import torch

from pipeline.models._horizon_settings import HorizonSettings
from pipeline.training.batches import padded_width

# In full, as our defaults differ.
CASER_AUTHORS = {
    "dim": 50,
    "window": 5,
    "targets": 3,
    "horizontal_filters": 16,
    "vertical_filters": 4,
    "dropout": 0.5,
    "loss": "bce",
    "negatives": 3,
    "batch_size": 512,
    "learning_rate": 1e-3,
    "schedule": "constant",
    "weight_decay": 1e-6,
    "decay": "l2",
    "average_epochs": 0,
}
SASREC = {"dim": 64, "layers": 2, "heads": 2, "max_length": 200, "dropout": 0.1, "loss": "softmax"}
SASREC_ROWS = 128
_PADDING = 1.13  # Positions an event, in our batches of ML-1M.


@dataclass(frozen=True)
class Match:
    name: str
    settings: dict
    peer: str
    peer_model: str
    peer_settings: dict


_RECBOLE = {"dim": 64, "batch_size": 2048, "loss": "softmax"}
_RECBOLE_CASER = {
    "window": 5,
    "targets": 1,
    "horizontal_filters": 8,
    "vertical_filters": 4,
    "dropout": 0.4,
}
_SESSIONS = {"dim": 64, "batch_size": 2048, "max_length": 20}
_RECBOLE_GRU = {"MAX_ITEM_LIST_LENGTH": 9, "hidden_size": 64}
_RECTOOLS = {
    "n_factors": SASREC["dim"],
    "n_blocks": SASREC["layers"],
    "n_heads": SASREC["heads"],
    "session_max_len": SASREC["max_length"],
    "dropout_rate": SASREC["dropout"],
    "batch_size": SASREC_ROWS,
}
_REPLAY = {
    "embedding_dim": SASREC["dim"],
    "hidden_dim": 2 * SASREC["dim"],
    "num_blocks": SASREC["layers"],
    "num_heads": SASREC["heads"],
    "max_sequence_length": SASREC["max_length"],
    "dropout": SASREC["dropout"],
    "batch_size": SASREC_ROWS,
}
MATCHES = (
    Match("caser", _RECBOLE | _RECBOLE_CASER, "recbole", "Caser", {"MAX_ITEM_LIST_LENGTH": 5}),
    Match("gru4rec", _RECBOLE | {"max_length": 9}, "recbole", "GRU4Rec", _RECBOLE_GRU),
    Match("narm", _RECBOLE | {"window": 9}, "recbole", "NARM", _RECBOLE_GRU),
    Match("stamp", _SESSIONS, "recbole", "STAMP", {"MAX_ITEM_LIST_LENGTH": 20}),
    Match("sr-gnn", _SESSIONS, "recbole", "SRGNN", {"MAX_ITEM_LIST_LENGTH": 20}),
    Match("sasrec", SASREC, "rectools", "SASRecModel", _RECTOOLS),
    Match("sasrec", SASREC, "replay", "SasRec", _REPLAY),
)
DIFFERENCES = """\
- RecBole: its defaults, but for the length and a hidden size of 64. Its GRU4Rec reads 9 events \
anew for each target; ours takes all 9 targets of a piece in one pass, from 1 to 9 events each. \
Our Caser leaves out the 4 targets a user that have no full window.
- STAMP and SR-GNN: RecBole takes the whole softmax, and ours their default, a partial one.
- SASRec: all train on each user's last 200 targets, in about as many steps. RecTools' \
feed-forward layer is 64 wide; ours and RePlay's are 128. Ours drops no attention weights.
- Peers compute in float32, their default; ours in bfloat16 where the hardware has it."""


def sasrec_work(log):
    """Peers train on each user's latest events only, and count a batch in rows, not positions.

    Returns those events, and the batch size that takes about as many steps over them.
    """
    lengths = np.diff(log.offsets).clip(max=SASREC["max_length"] + 1)
    latest = log.between(np.diff(log.offsets) - lengths, np.diff(log.offsets))
    widths = padded_width(torch.tensor(lengths - 1)).clamp(max=SASREC["max_length"])
    return latest, math.ceil(widths.sum().item() / math.ceil(len(lengths) / SASREC_ROWS))


def horizon_work(log, task):
    """`horizon`'s defaults with long pieces only, and the padded rows that take as many steps."""
    settings = HorizonSettings(short_share=0).for_task(task)
    lengths = np.diff(log.offsets) - 1
    rows = np.ceil(lengths / settings.max_length).sum()
    batch_size = settings.batch_size_for(len(log.items))
    chosen = settings.model_dump(include={"short_share", "layers", "dropout"})
    steps = lengths.sum() * _PADDING / batch_size
    return chosen | {"batch_size": batch_size}, max(round(rows / steps), 1)
