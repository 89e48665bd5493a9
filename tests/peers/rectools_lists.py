"""Run by RecTools' own Python: writes its lists for an exported split, and prints its metrics."""

import json
import sys

import pandas as pd
from rectools.dataset import Dataset
from rectools.metrics import NDCG, Recall, calc_metrics
from rectools.models import EASEModel

split, lists = sys.argv[1:]
events = pd.read_parquet(split).assign(weight=1.0)
events = events.assign(
    user_id=events["user"].astype(int),
    item_id=events["item"].astype(int),
    datetime=events["time"].dt.tz_localize(None),
)[["user_id", "item_id", "datetime", "weight", "part"]]
test = events[events["part"] == "test"]
known = Dataset.construct(events[events["part"] != "test"])

users = test["user_id"].unique()
recommended = EASEModel().fit(known).recommend(users, known, k=20, filter_viewed=True)
recommended.to_parquet(lists)

metrics = {f"recall_at_{k}": Recall(k) for k in (10, 20)}
metrics |= {f"ndcg_at_{k}": NDCG(k, divide_by_achievable=True) for k in (10, 20)}
print(json.dumps(calc_metrics(metrics, recommended, test)))
