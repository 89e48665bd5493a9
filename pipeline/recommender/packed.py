"""Runs a packed model with its own code, which may be that of any version of seqbench."""

import importlib
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from pipeline.data.ranking import NO_ITEM, Ranking
from pipeline.data.split import Log, Queries
from pipeline.errors import SeqbenchError
from pipeline.recommender.bundle import importable
from pipeline.store.imports import top_of
from pipeline.store.outputs import Output

if TYPE_CHECKING:
    from pipeline.data.split_files import SplitFiles
    from pipeline.recommender.entry import Loaded


@contextmanager
def running(package: Output, folder: Path) -> Iterator[ModuleType]:
    """Unpacks the model into an empty folder, and yields its copy of `entry`."""
    loader = package.info["loader"]
    package.link_into(folder)
    shutil.unpack_archive(folder / package.info["code"], folder)
    with importable(folder / top_of(loader)):
        entry = importlib.import_module(loader)
        try:
            yield entry
        except entry.SeqbenchError as error:
            raise SeqbenchError(str(error)) from None
        except FileNotFoundError as error:
            if str(folder) not in str(error):
                raise
            cause = str(error).replace(f"{folder}/", "")
            raise SeqbenchError(
                f"a packed model lacks a file; name it in the class's data_files: {cause}"
            ) from None


def load(entry: ModuleType, folder: Path, device: str, for_vectors: bool) -> Loaded:
    """`entry` and `folder` are those of `running`."""
    if hasattr(entry, "load"):
        return entry.load(str(folder), device)
    if for_vectors:
        raise SeqbenchError("the champion's code is too old to give item vectors; run it again")
    from pipeline.recommender.entry import Loaded

    # The first models of format 2 have the parts, but not the call.
    return Loaded(entry._recommender(entry.Contents.read(folder), device))


def as_asked(
    ids: tuple[Sequence[str], Sequence[str]],
    log: Log,
    kinds: Sequence[str],
    values: Sequence[str],
    queries: Queries,
) -> dict[str, Any]:
    """For `entry`, in plain types. `ids` are the users' and the items'; the rest name columns."""
    return {
        "user_ids": ids[0],
        "item_ids": ids[1],
        "items": log.items,
        "gaps": log.gaps,
        "offsets": log.offsets,
        "times": log.times,
        "kinds": log.kinds,
        "kind_names": kinds,
        "session_starts": log.session_starts,
        "values": log.values_by_name(values),
        "is_target": log.is_target,
        "users": queries.users,
        "lengths": queries.lengths,
        "target_offsets": queries.target_offsets,
        "targets": queries.targets,
        "candidates": queries.candidates and [queries.candidates.offsets, queries.candidates.items],
    }


def answers_of(
    package: Output, folder: Path, device: str, files: SplitFiles, queries: Queries, length: int
) -> Ranking:
    """What it says to queries of any split, whatever the stock. `folder` is empty scratch.

    The lists hold NO_ITEM in place of an item that is not in that split's catalogue.
    """
    task, ids = files.split.task, (files.users["id"].to_list(), files.items["id"].to_list())
    asked = as_asked(ids, files.split.log.histories(queries), task.kinds, task.values, queries)
    with running(package, folder) as entry:
        found = entry.answer(str(folder), device, asked, length)
    lists = found["lists"]
    lists[lists >= task.items] = NO_ITEM  # Metrics know nothing of those.
    return Ranking(lists, found["ranks"], found["scores"])
