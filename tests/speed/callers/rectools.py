"""RecTools' SASRec at its defaults, but for the settings passed in."""

from functools import partial

import pandas as pd
import pytorch_lightning as lightning
from rectools.dataset import Dataset
from rectools.models import SASRecModel

from tests.speed.callers._lightning import fit_whole, time_fit


def _dataset(events, parts):
    rows = pd.read_csv(events, dtype={"user": str, "item": str})
    rows = rows[rows["part"].isin(parts)]
    times = pd.to_datetime(rows["position"], unit="s")
    columns = {"user_id": rows["user"], "item_id": rows["item"], "weight": 1, "datetime": times}
    return Dataset.construct(pd.DataFrame(columns))


def _fit(events, settings, trainer):
    model = SASRecModel(**settings, get_trainer_func=lambda: trainer)
    return model.fit(_dataset(events, ["train"]))


def time_epoch(events, model, settings, budget):
    return time_fit(lightning, partial(_fit, events, settings), budget)


def write_lists(events, model, settings, epochs, length, out):
    fitted, spent = fit_whole(lightning, partial(_fit, events, settings), epochs)
    known = _dataset(events, ["train", "validation"])
    lists = fitted.recommend(known.user_id_map.external_ids, known, length, filter_viewed=True)
    lists[["user_id", "item_id", "rank"]].to_csv(out, index=False)
    return spent
