"""Own data's default order of ties, and the rule for seen items."""

import random

import numpy as np
import pytest

from pipeline import api
from pipeline.api.audits import audit
from pipeline.errors import SeqbenchError
from tests.datasets.reading import split_of
from tests.examples import DAY, START, figure, write_benchmark, write_events
from tests.protocols.splits import catalogue, parts, random_rows, split_with, visits


def baskets(users, items):
    """Three random baskets a user, sorted as an export would be."""
    rng = random.Random(0)
    return sorted(
        (
            (f"u{user:04}", f"i{item:03}", START + place // 8 * DAY)
            for user in range(users)
            for place, item in enumerate(rng.sample(range(items), 24))
        ),
        key=lambda row: (row[0], row[2], row[1]),
    )


def test_v1_a_model_cannot_learn_the_exports_sort_order(tmp_path, mlflow_client):
    def gap(settings):
        protocol = f'name = "leave-one-out"\n{settings}'
        models = ('name = "pop"', 'name = "markov"')
        path = write_benchmark(tmp_path, baskets(1500, 200), protocol=protocol, models=models)
        results = api.run(path)
        return figure(results, "markov", "ndcg_at_10") - figure(results, "pop", "ndcg_at_10")

    assert abs(gap("")) < 0.015
    assert gap('ties = "source"') > 0.08


@pytest.mark.parametrize("protocol", ["caser", "idsr", "leave-one-out", "global-time"])
@pytest.mark.parametrize("seed", range(4))
def test_v1_any_order_of_rows_and_any_files_give_one_split_and_audit(tmp_path, protocol, seed):
    rng, rows = random.Random(seed), random_rows(seed)
    rows = [(user, item, START + time // 4) for user, item, time in rows + rows[:30]]
    dataset = f'repeats = "{("keep", "first")[seed % 2]}"'
    path = write_benchmark(tmp_path, protocol=f'name = "{protocol}"', dataset=dataset, least=2)
    text, found = path.read_text(), []
    for files in (1, 1, 3, 7):
        rng.shuffle(rows)
        folder = tmp_path / f"in{len(found)}"
        folder.mkdir()
        # Equal rows stay in one file: in two, they would be one event that was exported twice.
        file_of = {row: rng.randrange(files) for row in rows}
        for file in range(files):
            write_events(folder / f"{file}.csv", [row for row in rows if file_of[row] == file])
        path.write_text(text.replace("events.csv", folder.name))
        found.append(audit(path).splits["shop", protocol])
    assert all(one == found[0] for one in found)


def test_v1_items_are_numbered_by_nothing_that_tells(tmp_path):
    # Item n comes nth by id, by row, by time and by its number of events.
    rows = [(f"u{user}", f"{n:03}", n) for n in range(200) for user in range(n // 10 + 1)]
    numbered = [int(item) for item in catalogue(split_with(tmp_path, rows, "caser"))]
    assert abs(np.corrcoef(numbered, range(200))[0, 1]) < 0.2


def test_the_shuffle_is_the_same_in_every_version(tmp_path):
    files = split_with(
        tmp_path, [("u", item, 0) for item in "abcdefgh"], "leave-one-out", 'ties = "shuffled"'
    )
    assert (parts(files)["u"], "".join(catalogue(files))) == ("efbgah|c|d", "gedafhcb")
    assert files.protocol["ties"] == "shuffled"


def test_events_without_times_keep_the_sources_order(tmp_path):
    path = write_benchmark(tmp_path, [("u", item, 0) for item in "hbgdefca"])
    path.write_text(path.read_text().replace('time = "time"', "time = false"))
    files = split_of(path)
    assert (catalogue(files), files.protocol["ties"]) == (list("hbgdefca"), "source")
    path.write_text(path.read_text().replace('"caser"', '"caser"\ntie_seed = 1'))
    with pytest.raises(SeqbenchError, match="tie_seed needs"):
        split_of(path)


@pytest.mark.parametrize(
    ("training_repeats", "last", "seen"),
    [(0, "i0", "hidden"), (1, "i0", "hidden"), (1, "new", "hidden"), (2, "new", "ranked")],
)
def test_v2_seen_items_are_ranked_from_one_percent_of_training_repeats(
    tmp_path, training_repeats, last, seen
):
    training = [f"i{n}" for n in [*range(200 - training_repeats), *range(training_repeats)]]
    files = split_with(tmp_path, visits("u", [*training, last, last]), "leave-one-out")
    assert files.protocol["seen"] == seen
