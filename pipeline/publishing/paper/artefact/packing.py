"""Writes `artefact.zip`."""

import ast
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

import tomlkit

from pipeline.definition.benchmark import Benchmark
from pipeline.errors import SeqbenchError
from pipeline.publishing.paper.artefact import anonymity
from pipeline.publishing.paper.artefact.manifest import MANIFEST, Claims, DataFacts, Manifest
from pipeline.publishing.paper.artefact.relocation import OwnCode, relocate_code, relocate_data
from pipeline.publishing.paper.artefact.setting_files import relocate_setting_files
from pipeline.publishing.paper.artefact.slots import Document, needed_slots, read_document
from pipeline.publishing.paper.artefact.versions import hardware_of, requirements, versions_of
from pipeline.publishing.paper.contests import PaperTable
from pipeline.publishing.paper.findings import Findings
from pipeline.publishing.paper.markdown import markdown_tables
from pipeline.publishing.tables import escape_markdown
from pipeline.store import keys
from pipeline.store.result import COSTS, Result

_README = """# Rerun these results

[table.md](table.md) has the results, and `{manifest}` each seed's figures and the data's
fingerprints. This checks the data, runs the benchmark, and says which figures match:

```sh
seqbench rerun .
```

It runs the code in this folder. It needs seqbench {seqbench} on Python {python}; in a
clone of that, run `pip install --requirement <this folder>/requirements.txt .`

The figures were made on {hardware}. Other hardware may give others.
{inputs}"""
_INPUTS = """
No data is included. Put it at these paths in this folder, or say where it is with `--data FOLDER`
or `--data PATH=YOURS`:

"""


def write_artefact(
    target: Path,
    file: Path,
    benchmark: Benchmark,
    as_of: datetime | None,
    tables: Sequence[PaperTable],
    as_written: bool,
) -> list[str]:
    """Returns what its author should know of it. `as_written` keeps the code's prose."""
    metrics = list(dict.fromkeys(c.criterion.name for table in tables for c in table.contests))
    splits = [one for table in tables for one in table.splits if _trained(one)]
    if not splits:
        return ["It was not written, as there is no result to rerun."]
    document = read_document(file)
    relocate_data(document, benchmark.folder)
    code = relocate_code(document, benchmark)
    data_files = code.data_files | relocate_setting_files(document, benchmark, splits)
    results = [result for one in splits for seeds in _trained(one).values() for result in seeds]
    libraries = code.libraries.union(*map(_libraries, results))
    if any(findings.dataset.load().text_model(benchmark.folder) for findings in splits):
        libraries.add("sentence-transformers")
    manifest = Manifest(
        benchmark=f"{benchmark.name}.toml",
        code=sorted(code.sources),
        data_files={name: keys.file_digest(path) for name, path in data_files.items()},
        as_of=as_of.isoformat() if as_of else None,
        seeds=list(benchmark.seeds),
        ours=next((label for table in tables for label in table.labels("ours")), None),
        metrics=metrics,
        versions=versions_of(libraries),
        hardware=hardware_of(results),
        splits=[_claims(findings, metrics) for findings in splits],
    )
    slots = needed_slots(document, manifest.splits, benchmark.folder)
    inputs = list(dict.fromkeys([*(slot.value for slot in slots), *manifest.data_files]))
    texts = {
        manifest.benchmark: tomlkit.dumps(document),
        MANIFEST: manifest.model_dump_json(indent=1),
        "requirements.txt": requirements(libraries),
        "table.md": markdown_tables(tables),
        "README.md": _readme(manifest, inputs),
    }
    files = {name: text.encode() for name, text in texts.items()}
    if as_written:
        files |= {name: source.content for name, source in code.sources.items()}
    else:
        files |= _anonymous(code, document, manifest, tables)
    with ZipFile(target, "w") as archive:
        for name, content in sorted(files.items()):
            entry = ZipInfo(name)  # It has a fixed date and no owner.
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, content, ZIP_DEFLATED)
    return list(_notes(code, inputs, tables, as_written))


def _trained(findings: Findings) -> dict[str, list[Result]]:
    """Not another tool's lists, which nothing here can make again."""
    return {
        label: seeds for label, seeds in findings.results.items() if "trained" in seeds[0].sources
    }


def _libraries(result: Result) -> set[str]:
    return {name for one in result.sources.values() for name in one.recipe.get("libraries", {})}


def _claims(findings: Findings, metrics: list[str]) -> Claims:
    """No costs, which no two runs share. A table of nothing else stands for all the metrics."""
    figures = {}
    for label, seeds in _trained(findings).items():
        known = [name for name in seeds[0].metrics["test"] if name not in COSTS]
        shown = [name for name in metrics if name in known] or known
        figures[label] = {name: [one.metrics["test"][name] for one in seeds] for name in shown}
    assert findings.raw and findings.split
    data = DataFacts.of(findings.dataset, findings.raw, findings.split)
    dataset, protocol = findings.place
    return Claims(dataset=dataset, protocol=protocol, data=data, figures=figures)


def _anonymous(
    code: OwnCode, document: Document, manifest: Manifest, tables: Sequence[PaperTable]
) -> dict[str, bytes]:
    trees = {name: anonymity.without_prose(source) for name, source in code.sources.items()}
    names = [manifest.benchmark, *manifest.code, *manifest.data_files, *code.libraries]
    texts = [("the name of a file or library", name) for name in names]
    texts += [(manifest.benchmark, text) for text in anonymity.texts_of_values(document)]
    texts += [("a label", label) for table in tables for label in table.roles]
    for name, tree in trees.items():
        texts += [(f"{name}, line {line},", text) for line, text in anonymity.texts_of_code(tree)]
    if found := list(dict.fromkeys(anonymity.giveaways(texts))):
        raise SeqbenchError(
            f"it could tell who you are: {'; '.join(found)}. Change that, or pass --as-written"
        )
    return {name: f"{ast.unparse(tree)}\n".encode() for name, tree in trees.items()}


def _readme(manifest: Manifest, inputs: list[str]) -> str:
    paths = "".join(f"- {escape_markdown(path)}\n" for path in inputs)
    return _README.format(
        manifest=MANIFEST,
        seqbench=manifest.versions["seqbench"],
        python=manifest.versions["python"],
        hardware=" and ".join(manifest.hardware),
        inputs=paths and _INPUTS + paths,
    )


def _notes(
    code: OwnCode, inputs: list[str], tables: Sequence[PaperTable], as_written: bool
) -> Iterator[str]:
    splits = [findings for table in tables for findings in table.splits]
    labels = (
        label for one in splits for label in (*one.gaps, *one.results) if label not in _trained(one)
    )
    if lacking := ", ".join(dict.fromkeys(labels)):
        yield f"It cannot rerun what is missing or is another tool's: {lacking}."
    if code.sources:
        how = "as written" if as_written else "without comments, docstrings and `__main__` blocks"
        yield f"It holds {', '.join(sorted(code.sources))}, {how}."
    if inputs:
        yield f"It holds no data. Its reader needs {', '.join(inputs)}."
    if as_written:
        yield "It was not searched for your name or paths."
    else:
        yield (
            "No path, e-mail address or name of your account or machine was found in it. "
            "Look through its labels and names before you submit it."
        )
