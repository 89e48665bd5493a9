"""RecBole at its defaults, but for the settings passed in. It writes to the working folder."""

import time
from contextlib import suppress
from pathlib import Path

import pandas as pd
import torch
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.utils import get_model, get_trainer, init_seed

from tests.speed.pace import Pace, TimeIsUpError


def _load(events, model, settings):
    """Returns the seconds from the text file to the loaders as well."""
    Path("log").mkdir(exist_ok=True)
    header = ["user_id:token", "item_id:token", "timestamp:float"]
    table = pd.read_csv(events, usecols=["user", "item", "position"])
    table.to_csv("log/log.inter", sep="\t", header=header, index=False)
    chosen = {
        "data_path": ".",
        "load_col": {"inter": ["user_id", "item_id", "timestamp"]},
        "user_inter_num_interval": "[5,inf)",
        "item_inter_num_interval": "[5,inf)",
        "train_neg_sample_args": None,
    }
    config = Config(model, "log", config_dict=chosen | settings)
    init_seed(config["seed"], config["reproducibility"])
    started = time.perf_counter()
    train, _, test = data_preparation(config, create_dataset(config))
    seconds = time.perf_counter() - started
    network = get_model(model)(config, train.dataset).to(config["device"])
    return get_trainer(config["MODEL_TYPE"], model)(config, network), train, test, seconds


def time_epoch(events, model, settings, budget):
    trainer, train, _, load_seconds = _load(events, model, settings)
    pace = Pace(len(train), budget)
    with suppress(TimeIsUpError):
        trainer._train_epoch(pace.over(train), 0)
    return pace.figures() | {"load_seconds": load_seconds}


def write_lists(events, model, settings, epochs, length, out):
    trainer, train, test, _ = _load(events, model, settings | {"epochs": epochs})
    started = time.perf_counter()
    trainer.fit(train, saved=False, verbose=False)
    seconds = time.perf_counter() - started
    # RecBole itself would rank the items that a user has seen.
    data, log, rows = test.dataset, pd.read_csv(events, dtype=str), []
    kept = log[log["item"].isin(data.field2token_id["item_id"])]
    seen = kept.groupby("user")["item"].agg(lambda items: list(items)[:-1])
    trainer.model.eval()
    for batch, *_ in test:
        with torch.no_grad():
            scores = trainer.model.full_sort_predict(batch.to(trainer.device)).cpu()
        for user, row in zip(data.id2token("user_id", batch["user_id"]), scores, strict=True):
            row[[0, *data.token2id("item_id", seen[user])]] = -torch.inf
            items = data.id2token("item_id", row.topk(length).indices)
            rows += [(user, item, rank) for rank, item in enumerate(items, 1)]
    pd.DataFrame(rows, columns=["user", "item", "rank"]).to_csv(out, index=False)
    return {"seconds": seconds}
