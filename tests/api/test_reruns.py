import json
import platform
import shutil
import tomllib
from zipfile import ZipFile

import pytest
from typer.testing import CliRunner

from pipeline import api
from pipeline.api.reruns import DataDiffersError, agreement
from pipeline.cli import app
from pipeline.errors import SeqbenchError
from pipeline.publishing.paper.findings import Mean
from tests.examples import walks
from tests.papers import OURS, edit, run_unpublished, trainings, write_paper_files

pytestmark = pytest.mark.slow


@pytest.fixture
def file(tmp_path, mlflow_client, monkeypatch):
    """It lies apart from its code and its data, and names both by their whole paths."""
    monkeypatch.setattr(platform, "node", lambda: "engine-7")
    own = tmp_path / "ada"
    written = write_paper_files(own, top='description = "By Ada"  # Ada\nseeds = [0, 1]', least=3)
    (own / "prior.txt").write_text("a vector")
    edit(own / "mine.py", "    Settings =", '    data_files = ("prior.txt",)\n    Settings =')
    edit(own / "events.csv", "\n", "\ncold,i1,1700000000\n")
    for name in ("mine.py", "events.csv"):
        edit(written, name, str(own / name))
    (tmp_path / "paper").mkdir()
    file = written.rename(tmp_path / "paper" / "shop.toml")
    assert not run_unpublished(file)
    return file


@pytest.fixture
def unpacked(file, tmp_path, home):
    """On a new home. The reader's copy of the data is in `downloads`."""
    api.table(file, "ours", out=tmp_path / "out")
    shutil.unpack_archive(tmp_path / "out" / "artefact.zip", tmp_path / "reader")
    (tmp_path / "downloads").mkdir()
    for name in ("events.csv", "prior.txt"):
        (tmp_path / "ada" / name).rename(tmp_path / "downloads" / name)
    shutil.rmtree(tmp_path / "ada")
    shutil.rmtree(home / "store")
    return tmp_path / "reader"


def exit_code(folder, *options):
    done = CliRunner().invoke(app, ["rerun", str(folder), *map(str, options)])
    return done.exit_code, done.stdout


def test_it_holds_the_code_and_nothing_of_the_author_or_the_data(file, tmp_path):
    api.table(file, "ours", out=tmp_path / "out")
    with ZipFile(tmp_path / "out" / "artefact.zip") as archive:
        texts = {name: archive.read(name).decode() for name in archive.namelist()}
        assert {(one.date_time[0], one.extra) for one in archive.infolist()} == {(1980, b"")}
    assert set(texts) == {
        *("README.md", "artefact.json", "requirements.txt", "table.md", "shop.toml"),
        *("code-1/mine.py", "code-1/lib/steps.py"),
    }
    for name, text in texts.items():
        for secret in ("Ada", "/ada", str(tmp_path), "engine-7", "u0,"):
            assert secret not in text, name
    assert tomllib.loads(texts["shop.toml"])["datasets"][0]["path"] == "data/shop/events.csv"
    assert "\ntorch==" in texts["requirements.txt"] and "seqbench" not in texts["requirements.txt"]
    assert list(json.loads(texts["artefact.json"])["data_files"]) == ["code-1/prior.txt"]

    code, out = tmp_path / "ada" / "mine.py", tmp_path / "out"
    code.write_text(f"UNUSED = '/home/someone/x'\n{code.read_text()}")
    assert "mine.py, line 1, holds '/home/someone/x'" in api.table(file, "ours", out=out).withheld
    assert (out / "table.tex").exists() and not (out / "artefact.zip").exists()
    api.table(file, "ours", out=out, as_written=True)
    assert ZipFile(out / "artefact.zip").read("code-1/mine.py") == code.read_bytes()


def test_elsewhere_it_gives_the_same_figures_and_says_which_do_not(unpacked, tmp_path, home):
    downloads = tmp_path / "downloads"
    with pytest.raises(SeqbenchError, match=r"needs data/shop/events\.csv, code-1/prior\.txt"):
        api.rerun(unpacked)

    done = api.rerun(unpacked, data=downloads, out=tmp_path / "again")
    assert len(trainings(home)) == 3 and not done.differences and not done.cached
    assert len(done.table) == 4 and done.table["rerun"].equals(done.table["artefact"])
    assert (tmp_path / "again" / "table.tex").read_text() == (
        tmp_path / "out/table.tex"
    ).read_text()

    (downloads / "prior.txt").rename(unpacked / "code-1" / "prior.txt")
    (downloads / "events.csv").rename(downloads / "mine.csv")
    said = f"--data=data/shop/events.csv={downloads / 'mine.csv'}"
    code, output = exit_code(unpacked, said)
    assert code == 0 and "4 of 4 figures match.\nNote: 4 results were cached" in output

    edit(unpacked / "code-1" / "mine.py", "+= 0.1", "-= 0.1")
    code, output = exit_code(unpacked, said)
    assert code == 4 and "2 of 4 figures match" in output and output.count("differs") == 2


def test_other_data_is_named_before_any_training(unpacked, tmp_path, home, capsys):
    downloads = tmp_path / "downloads"
    edit(downloads / "events.csv", "u0,", "u1,")
    with pytest.raises(DataDiffersError, match=r"the data differs.*shop / leave-one-out has"):
        api.rerun(unpacked, data=downloads)
    assert exit_code(unpacked, "--data", downloads)[0] == 3

    edit(downloads / "events.csv", "u1,", "u0,")
    edit(downloads / "prior.txt", "a", "another")
    with pytest.raises(DataDiffersError, match=r"the data differs.*prior\.txt"):
        api.rerun(unpacked, data=downloads)
    assert not trainings(home)

    edit(downloads / "prior.txt", "another", "a")
    edit(downloads / "events.csv", "cold,i1", "cold,i2")
    capsys.readouterr()
    assert api.rerun(unpacked, data=downloads).matches
    assert "The data differs from the author's, but in nothing" in capsys.readouterr().err


def test_a_rolling_date_with_a_module_and_an_own_metric_reruns(tmp_path, mlflow_client):
    top = 'metrics = ["lib/first.py:First_at_1"]'
    file = write_paper_files(tmp_path / "paper", [OURS.replace("mine.py", "mine")], top)
    edit(file, '"leave-one-out"', '"rolling"\ntest_days = 2')
    (file.parent / "lib" / "first.py").write_text(
        "from pipeline.metrics import Metric\n"
        "class First(Metric):\n"
        "    def __call__(self, outcome): return outcome.sum_by_query(outcome.ranks == 1)\n"
    )
    assert not run_unpublished(file, "2023-11-24")
    assert list(api.table(file, out=tmp_path / "out").gaps.values()) == ["it has not run"]
    assert not api.table(file, out=tmp_path / "out", as_of="2023-11-24").gaps
    shutil.unpack_archive(tmp_path / "out" / "artefact.zip", tmp_path / "reader")
    shutil.copy(file.with_name("events.csv"), tmp_path / "reader")
    done = api.rerun(tmp_path / "reader")
    assert done.matches and list(done.table["metric"]) == ["first_at_1", "ndcg_at_10"]


def test_a_damaged_artefact_is_refused(tmp_path):
    with pytest.raises(SeqbenchError, match="name the folder of an unpacked artefact"):
        api.rerun(tmp_path)
    for content, message in [("{", "damaged"), ('{"format": 2}', "newer"), ("[]", "damaged")]:
        (tmp_path / "artefact.json").write_text(content)
        with pytest.raises(SeqbenchError, match=message):
            api.rerun(tmp_path)


def test_a_figure_matches_only_to_the_printed_digit():
    theirs = Mean(0.2, 0.01)
    verdicts = [agreement(theirs, Mean(value, None)) for value in (0.20004, 0.2001, 0.22)]
    assert verdicts == ["matches", "within spread", "differs"]
    assert agreement(theirs, None) == "missing"


def test_sampled_figures_stand_apart_and_files_of_settings_and_negatives_are_data(
    tmp_path, mlflow_client
):
    own = tmp_path / "ada"
    protocols = f"""name = "leave-one-out"
        [[protocols]]
        name = "leave-one-out"
        label = "few"
        candidates = {{ path = "{own}/negatives.csv" }}"""
    model = f'{OURS}prior = "{own}/prior.txt"'
    file = write_paper_files(tmp_path / "paper", [model], top="", protocol=protocols)
    edit(file.with_name("mine.py"), "Config, Model", "Config, DataFile, Model")
    edit(file.with_name("mine.py"), "    noise:", "    prior: DataFile\n    noise:")
    own.mkdir()
    (own / "prior.txt").write_text("a vector")
    last = {user: int(item[1:]) for user, item, _ in walks(users=60)}
    rows = [f"{user},i{(item + step) % 30}\n" for user, item in last.items() for step in (1, 2, 3)]
    (own / "negatives.csv").write_text("".join(["user,item\n", *rows]))
    assert not run_unpublished(file)

    made = api.table(file, out=tmp_path / "out", metrics=["NDCG@10"])
    assert made.table.select("protocol", "metric").rows() == [
        ("leave-one-out", "ndcg_at_10"),
        ("few", "sampled_ndcg_at_10"),
    ]
    whole, sampled = (tmp_path / "out" / "table.tex").read_text().split(r"\begin{table*}")[1:]
    assert "sampled" not in whole and "shop (sampled)" in sampled
    assert "among 3 negatives from a file" in sampled
    assert "/ada" not in (tmp_path / "out" / "settings.md").read_text()

    shutil.unpack_archive(tmp_path / "out" / "artefact.zip", tmp_path / "reader")
    places = [own.rename(tmp_path / "moved"), file.parent]
    assert api.rerun(tmp_path / "reader", data=places).matches
    (tmp_path / "moved" / "prior.txt").write_text("another")
    with pytest.raises(DataDiffersError, match=r"data/prior/prior\.txt"):
        api.rerun(tmp_path / "reader", data=places)
