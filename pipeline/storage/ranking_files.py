"""Rankings in the store: one safetensors file for each part."""

from pathlib import Path

from safetensors.numpy import load_file, save_file

from pipeline.ranking import Ranking
from pipeline.split import Part
from pipeline.storage.store import Output, Store


def write_ranking(folder: Path, part: Part, ranking: Ranking) -> None:
    arrays = {name: array for name, array in vars(ranking).items() if array is not None}
    save_file(arrays, folder / f"{part}.safetensors")


def read_ranking(store: Store, output: Output, part: Part) -> Ranking | None:
    name = f"{part}.safetensors"
    return Ranking(**load_file(store.path(output, name))) if name in output.files else None
