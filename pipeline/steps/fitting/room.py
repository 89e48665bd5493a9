"""Refuses a model that is too large when a walk first tries its step, so before any training."""

from collections.abc import Iterator
from contextlib import contextmanager

from pipeline.config import Config
from pipeline.data.split import Task
from pipeline.data.split_files import SplitFiles
from pipeline.steps.job import HeavyWorkError, Job
from pipeline.store.outputs import Output
from pipeline.training.device import choose_device
from pipeline.training.model import Model
from pipeline.training.randomness import seeded
from pipeline.training.room import NoRoomError, require_room

KEYED = False

_FEW_IDS = 20_000  # With no more users and items, the training's own check is early enough.


@contextmanager
def checked_for_room(job: Job, kind: type[Model], config: Config, split: Output) -> Iterator[None]:
    try:
        yield
    except HeavyWorkError:
        sizes, items, files = split.info["after"], split.info["catalogue"], SplitFiles(split)
        if sizes["users"] + items > _FEW_IDS:
            # Without the events and features, which take long to load and can only add to it.
            task = Task(sizes["users"], items, events_per_item=sizes["events"] / items)
            device = choose_device(job.settings.device)
            try:
                with seeded(0):
                    require_room(
                        kind, config, task, device, lambda: files.split.item_counts("test")
                    )
            except NoRoomError:
                raise
            except Exception:
                pass  # A constructor that needs more than this is checked in its training.
        raise
