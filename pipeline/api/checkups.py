"""The Python call behind `seqbench doctor`."""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pipeline import progress
from pipeline.config import listed
from pipeline.definition import plugins
from pipeline.errors import SeqbenchError, reason
from pipeline.settings import Settings, read_settings
from pipeline.steps import hardware
from pipeline.store.outputs import Store


@dataclass(frozen=True)
class Checkup:
    found: dict[str, str]  # By check, for those that passed.
    failures: dict[str, str]


def doctor(models: str | Sequence[str] | None = None) -> Checkup:
    """Checks the store, MLflow, the device, and each model on it. It leaves no result."""
    settings, done = read_settings(), Checkup({}, {})
    names = listed(models) or [name for name in plugins.files("model") if name != "blend"]

    def check(title: str, run: Callable[[], str]) -> None:
        try:
            done.found[title] = run()
            progress.say(f"ok       {title}: {done.found[title]}")
        except Exception as error:
            done.failures[title] = reason(error)
            progress.say(f"failed   {title}: {done.failures[title]}", "red")

    for title, run in {"store": _store, "MLflow": _mlflow, "device": _device}.items():
        check(title, partial(run, settings))
    for name in names if "device" in done.found else ():
        check(name, partial(_model, settings, name))
    return done


def _store(settings: Settings) -> str:
    """Runs side by side rely on these two conditional writes, which some S3 servers ignore."""
    store, name = Store(settings), f"doctor-{uuid.uuid4().hex}"
    try:
        if (store.claim(name, b"first"), store.claim(name, b"second")) != (b"first", b"first"):
            raise SeqbenchError("it let a second writer replace an object that must stay")
        if (store.swap(name, b"first", b"third"), store.read(name)) != (b"third", b"third"):
            raise SeqbenchError("it did not keep what was written")
    finally:
        store.delete(name)
    return f"{store.address('')} can be written and read"


def _mlflow(settings: Settings) -> str:
    from pipeline.publishing.tracking.connection import mirror

    mirror(settings, lambda tracker: tracker.client.search_experiments(max_results=1))
    return "it answers"


def _device(settings: Settings) -> str:
    import torch

    from pipeline.training.device import choose_device, has_bfloat16, memory_bytes

    device, crew = choose_device(settings.device), hardware.crew(settings)
    if device.type == "cuda":
        name = f"{len(crew.gpus)} x {torch.cuda.get_device_name()}"
    else:
        name = f"the CPU, {hardware.cores()} cores"
    return (
        f"{name}, {memory_bytes(device) / 1e9:.0f} GB, "
        f"{'bfloat16' if has_bfloat16(device) else 'float32'}, torch {torch.__version__}; "
        f"{crew.jobs} at a time"
    )


def _model(settings: Settings, name: str) -> str:
    from pipeline.definition.components import load_model_class
    from pipeline.testing.devices import check_on_device
    from pipeline.training.device import choose_device

    device = choose_device(settings.device)
    found = check_on_device(load_model_class(name, Path.cwd()), device)
    if found.fault:
        raise SeqbenchError(found.fault)
    beside = f", and {found.cpu_figure:.2f} on the CPU" if device.type == "cuda" else ""
    return f"NDCG@10 {found.figure:.2f} on a made-up log{beside}"
