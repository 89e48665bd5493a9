"""The folder that `--out` names."""

from pathlib import Path

from pipeline.errors import SeqbenchError

_RUN_FILES = (
    "results.csv",
    "lists.parquet",
    "report.html",
    "leaderboard.md",
    "leaderboard.tex",
    "audit.*.*.json",
    "recall-ild.*.*.png",
)


def create(out: str | Path) -> None:
    try:
        Path(out).mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError):
        raise SeqbenchError(f"--out takes a folder, and {out} is a file or lies in one") from None


def run_files(folder: Path) -> list[Path]:
    return [path for pattern in _RUN_FILES for path in folder.glob(pattern)]
