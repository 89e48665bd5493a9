import errno
import os
from pathlib import Path

import pytest

from pipeline import api
from pipeline.api.out_folder import replacing, require_writable
from pipeline.errors import SeqbenchError

EARLIER = {"results.csv": "old", "report.html": "old", "audit.a.b.json": "old", "notes.txt": "mine"}


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    for name, text in EARLIER.items():
        (tmp_path / "out" / name).write_text(text)
    return tmp_path / "out"


def contents(folder):
    return {path.name: path.is_file() and path.read_text() for path in folder.iterdir()}


def write_new(draft):
    for name in ("lists.parquet", "report.html", "results.csv"):
        (draft / name).write_text("new")


def test_a_runs_files_replace_the_earlier_ones_and_others_stay(out):
    require_writable(out)
    with replacing(out) as draft:
        write_new(draft)
        assert contents(out).items() >= EARLIER.items()
    new = dict.fromkeys(["lists.parquet", "report.html", "results.csv"], "new")
    assert contents(out) == new | {"notes.txt": "mine"}


def test_an_export_removes_no_file_of_a_run(out):
    with replacing(out, stale=()) as draft:
        (draft / "shop").mkdir()
        (draft / "shop/split.parquet").write_text("new")
    assert contents(out) == EARLIER | {"shop": False}
    assert contents(out / "shop") == {"split.parquet": "new"}


@pytest.mark.parametrize(
    ("fault", "raised"),
    [(OSError(errno.ENOSPC, "No space"), SeqbenchError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_o1_a_write_that_fails_leaves_the_earlier_files(out, fault, raised):
    def write(draft):
        write_new(draft)
        raise fault

    with pytest.raises(raised), replacing(out) as draft:
        write(draft)
    assert contents(out) == EARLIER


def test_o1_a_move_that_fails_half_way_is_undone(out):
    (out / "results.csv").unlink()
    (out / "results.csv").mkdir()
    with pytest.raises(SeqbenchError, match="cannot write to"), replacing(out) as draft:
        write_new(draft)
    assert contents(out) == EARLIER | {"results.csv": False}


@pytest.fixture
def unwritable(tmp_path):
    """A folder that exists and takes no file, even from root: it is removed but still open."""
    (tmp_path / "removed").mkdir()
    descriptor = os.open(tmp_path / "removed", os.O_RDONLY)
    (tmp_path / "removed").rmdir()
    yield Path(f"/dev/fd/{descriptor}")
    os.close(descriptor)


@pytest.mark.parametrize(
    "call",
    [
        lambda file, out: api.run(file, out=out),
        lambda file, out: api.split(file, out),
        lambda file, out: api.score(file, file.with_name("events.csv"), "theirs", out=out),
        lambda file, out: api.backfill(file, "2024-01-01", "2024-02-01", out=out),
    ],
)
def test_o1_an_unwritable_folder_is_refused_before_any_work(call, unwritable, tmp_path, home):
    (tmp_path / "events.csv").write_text("user,item,time\n1,1,2023-01-01\n")
    (tmp_path / "shop.toml").write_text(
        '[[datasets]]\nname = "shop"\npath = "events.csv"\n'
        '[[protocols]]\nname = "leave-one-out"\n[[models]]\nname = "pop"\n'
    )
    assert unwritable.is_dir()
    with pytest.raises(SeqbenchError, match="--out: cannot write to"):
        call(tmp_path / "shop.toml", unwritable)
    assert not list(home.glob("store/*"))


def test_o1_a_file_in_a_folders_place_is_refused(out):
    for arguments in ([out / "notes.txt"], [out / "notes.txt/below"], [out, ["notes.txt"]]):
        with pytest.raises(SeqbenchError, match="--out takes a folder"):
            require_writable(*arguments)
