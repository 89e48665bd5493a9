"""The files that models' settings name, which get places in the artefact as data does."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from pipeline.config import Config
from pipeline.definition.benchmark import Benchmark
from pipeline.definition.components import load_model, load_model_class, load_space
from pipeline.definition.search_space import valid_configs
from pipeline.errors import SeqbenchError
from pipeline.publishing.paper.artefact.relocation import place_of_data
from pipeline.publishing.paper.artefact.slots import Document
from pipeline.publishing.paper.findings import Findings
from pipeline.store.data_files import data_files_of, with_files_of


def relocate_setting_files(
    document: Document, benchmark: Benchmark, splits: Sequence[Findings]
) -> dict[str, Path]:
    """Returns the files by their paths in the artefact."""
    places, files = dict[str, str](), {}
    for kind, config in (one for findings in splits for one in _configs(benchmark, findings)):
        for file in data_files_of(with_files_of(config, kind, benchmark.folder)):
            if file.setting:
                given = getattr(config, file.setting)
                place = place_of_data(given, benchmark.folder, file.setting, places)
                files[place] = file.path
                if place != given:
                    _rename(document, file.setting, given, place)
    return files


def _configs(benchmark: Benchmark, findings: Findings) -> Iterator[tuple[type, Config]]:
    """Each entry's settings, and those that its search may try. A blend has only its members'."""
    for entry in (one for one in findings.entries if one.label in findings.results and not one.of):
        trained = findings.results[entry.label][0].sources["trained"]
        _, config = load_model(entry.name, trained.recipe["settings"], benchmark.folder)
        yield load_model_class(entry.name, benchmark.folder), config
        searcher = benchmark.inheritance(findings.dataset, findings.protocol, entry).searcher
        if benchmark.tuning and searcher.tune:
            kind, fixed = load_model_class(searcher.name, benchmark.folder), searcher.settings
            corners = load_space(kind, fixed, searcher.search_space, entry.label).corners()
            yield from ((kind, one) for one in valid_configs(kind.Settings, fixed, corners, ""))


def _rename(document: Document, key: str, given: str, place: str) -> None:
    for table in document["models"]:
        if table.get(key) == given:
            table[key] = place
        elif isinstance(table.get(key), list) and given in table[key]:
            raise SeqbenchError(
                f"a sweep's labels hold its values, so {given} cannot be renamed in it. Name that "
                "file from the benchmark's folder, in or below which it must lie or be linked"
            )
        if isinstance(choices := table.get("search_space", {}).get(key), list):
            choices[:] = [place if one == given else one for one in choices]
