"""Rankings in the store: one safetensors file for each part."""

from pathlib import Path

from safetensors.numpy import load_file, save_file

from pipeline.data.ranking import Ranking
from pipeline.data.split import Part
from pipeline.store.outputs import Output


def write_ranking(folder: Path, part: Part, ranking: Ranking) -> None:
    arrays = {name: array for name, array in vars(ranking).items() if array is not None}
    save_file(arrays, folder / f"{part}.safetensors")


def read_ranking(output: Output, part: Part) -> Ranking | None:
    name = f"{part}.safetensors"
    return Ranking(**load_file(output.path(name))) if name in output.files else None
