"""Puts raw files where a built-in dataset looks for them, and reads it through the pipeline."""

from pipeline.data.split_files import SplitFiles
from pipeline.definition.benchmark import load_benchmark
from pipeline.definition.plan import plan_splits
from pipeline.errors import SeqbenchError
from pipeline.steps.job import Job
from pipeline.steps.walking import walk

UNFILTERED = "min_user_events = 1\nmin_item_events = 1\n"


def put(folder, monkeypatch, dataset, files):
    raw = folder / "raw [1]"
    for name, content in files.items():
        (raw / dataset / name).parent.mkdir(parents=True, exist_ok=True)
        (raw / dataset / name).write_bytes(content.encode() if type(content) is str else content)
    monkeypatch.setenv("SEQBENCH_RAW_DIR", str(raw))
    return raw


def declared(folder, dataset, settings="", protocol="caser"):
    (folder / "public.toml").write_text(
        f'models = [{{ name = "pop" }}]\nprotocols = [{{ name = "{protocol}" }}]\n'
        f'[[datasets]]\nname = "{dataset}"\n{settings}'
    )
    return folder / "public.toml"


def split_of(benchmark, as_of=None):
    """The files of the benchmark's one split. Any step's failure is a SeqbenchError."""
    job = Job(load_benchmark(benchmark), as_of)
    steps = plan_splits(job.benchmark)
    done = walk(job, steps)
    for reason in done.failures.values():
        raise SeqbenchError(reason)
    return SplitFiles(job.store.get(done.refs[steps.ids("split")[0]]))


def split_rows(folder, dataset, settings=UNFILTERED):
    return split_of(declared(folder, dataset, settings)).scan().collect().rows()
