"""The folder that `--out` names: checked before any work, and never left half written."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryDirectory

from pipeline.errors import SeqbenchError

_RUN_FILES = (
    "results.csv",
    "groups.csv",
    "trials.csv",
    "lists.parquet",
    "report.html",
    "leaderboard.md",
    "leaderboard.tex",
    "verdicts.json",
    "audit.*.*.json",
    "recall-ild.*.*.png",
)
_HIDDEN = ".seqbench-"


def require_writable(out: str | Path, subfolders: Iterable[str] = ()) -> None:
    """Creates `out`, and tries a file in it and in those of `subfolders` that exist."""
    for folder in [Path(out), *filter(Path.exists, (Path(out, name) for name in subfolders))]:
        with _worded_faults(folder):
            folder.mkdir(parents=True, exist_ok=True)
            NamedTemporaryFile(dir=folder, prefix=_HIDDEN).close()


def run_files(folder: Path, patterns: Sequence[str] = _RUN_FILES) -> list[Path]:
    return [path for pattern in patterns for path in folder.glob(pattern) if path.is_file()]


@contextmanager
def replacing(folder: Path, stale: Sequence[str] = _RUN_FILES) -> Iterator[Path]:
    """Yields an empty folder, whose files all move to `folder` if the block ends well, or none do.

    Earlier files that match `stale` then go too, as they could pass for this run's.
    """
    with _worded_faults(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=folder, prefix=_HIDDEN) as staging:
            draft, aside = Path(staging, "draft"), Path(staging, "earlier")
            draft.mkdir()
            yield draft
            names = [path.relative_to(draft) for path in draft.rglob("*") if path.is_file()]
            earlier = {*names, *(path.relative_to(folder) for path in run_files(folder, stale))}
            _move_all(
                [(folder / name, aside / name) for name in earlier if (folder / name).is_file()]
                + [(draft / name, folder / name) for name in sorted(names)]
            )


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    with ExitStack() as undo:
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            source.replace(target)
            undo.callback(target.replace, source)
        undo.pop_all()


@contextmanager
def _worded_faults(folder: Path) -> Iterator[None]:
    try:
        yield
    except FileExistsError, NotADirectoryError:
        raise SeqbenchError(
            f"--out takes a folder, and {folder} is a file or lies in one"
        ) from None
    except OSError as error:
        raise SeqbenchError(f"--out: cannot write to {folder}: {error.strerror or error}") from None
