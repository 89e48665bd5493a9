"""RePlay's SasRec, with its option that spares the encoder most of the padding."""

from functools import partial

import lightning
import pandas as pd
import torch
from replay.data import FeatureHint, FeatureType
from replay.data.nn import TensorFeatureInfo, TensorSchema
from replay.nn.lightning import LightningModule
from replay.nn.sequential import SasRec
from replay.nn.sequential.length_bucket import LengthBucketedQueryEncoder
from torch.utils.data import DataLoader

from tests.speed.callers._lightning import fit_whole, time_fit

ROWS_A_BUCKET = 32


def _read(events):
    rows = pd.read_csv(events, dtype={"user": str, "item": str})
    rows["number"], items = rows["item"].factorize()
    return rows, items


def _histories(rows, parts):
    return rows[rows["part"].isin(parts)].groupby("user")["number"].agg(list)


def _padded(histories, length, padding):
    return torch.tensor([([padding] * length + history)[-length:] for history in histories])


def _inputs(items, padding):
    return {"feature_tensors": {"item": items}, "padding_mask": items != padding}


def _fit(rows, padding, settings, trainer):
    settings = dict(settings)
    batch_size = settings.pop("batch_size")
    item = TensorFeatureInfo(
        "item",
        FeatureType.CATEGORICAL,
        is_seq=True,
        feature_hint=FeatureHint.ITEM_ID,
        cardinality=padding,
        padding_value=padding,
        embedding_dim=settings["embedding_dim"],
    )
    model = SasRec.from_params(TensorSchema(item), **settings)
    model.body.encoder = LengthBucketedQueryEncoder(model.body.encoder, ROWS_A_BUCKET)

    def collate(sequences):
        batch = torch.stack(sequences)
        targets = batch[:, 1:, None]
        labels = {"positive_labels": targets, "target_padding_mask": targets != padding}
        return _inputs(batch[:, :-1], padding) | labels

    sequences = _padded(_histories(rows, ["train"]), settings["max_sequence_length"] + 1, padding)
    loader = DataLoader(sequences, batch_size, shuffle=True, collate_fn=collate)
    trainer.fit(LightningModule(model), loader)
    return model


def time_epoch(events, model, settings, budget):
    rows, items = _read(events)
    return time_fit(lightning, partial(_fit, rows, len(items), settings), budget)


def write_lists(events, model, settings, epochs, length, out, minutes=None):
    rows, items = _read(events)
    padding, known = len(items), _histories(rows, ["train", "validation"])
    fitted, spent = fit_whole(lightning, partial(_fit, rows, padding, settings), epochs, minutes)
    fitted.cpu().eval()
    batches = _padded(known, settings["max_sequence_length"], padding).split(settings["batch_size"])
    with torch.no_grad():
        scores = torch.cat([fitted(**_inputs(batch, padding))["logits"] for batch in batches])
    lists = []
    for (user, seen), row in zip(known.items(), scores, strict=True):
        row[seen] = -torch.inf
        best = items[row.topk(length).indices.numpy()]
        lists += [(user, item, rank) for rank, item in enumerate(best, 1)]
    pd.DataFrame(lists, columns=["user", "item", "rank"]).to_csv(out, index=False)
    return spent
