from datetime import UTC, datetime

import pytest

from pipeline.definition.benchmark import load_benchmark
from pipeline.definition.plan import plan
from pipeline.errors import UnavailableError
from pipeline.orchestration import new_data
from pipeline.steps.job import Job
from pipeline.steps.walking import walk
from tests.examples import walks, write_benchmark, write_events

pytestmark = pytest.mark.slow

DAYS = [10, 18, 22]  # Of November 2023. The events begin on the 14th.


def at(day):
    return datetime(2023, 11, day, tzinfo=UTC)


class Shop:
    def __init__(self, folder, **options):
        path = write_benchmark(folder, **options)
        path.write_text(path.read_text().replace("events.csv", "events*.csv"))
        self.folder, self.benchmark = folder, load_benchmark(path)
        self.run(DAYS)

    def run(self, days, whole=True):
        for day in days:
            steps = plan(self.benchmark)
            for step_id in ("judge", "summarise", "announce"):
                del steps[step_id]
            walk(Job(self.benchmark, at(day), whole=whole), steps)

    def deliver(self, name, day):
        write_events(self.folder / f"events-{name}.csv", [("u1", name, int(at(day).timestamp()))])

    def reruns(self):
        found = new_data.dates_to_rerun(Job(self.benchmark))
        return {past.date.day: past.change for past in found}


@pytest.fixture(autouse=True)
def _no_wait(monkeypatch):
    monkeypatch.setattr(new_data, "_SECONDS_TO_SETTLE", 0)


def test_a_change_affects_exactly_the_dates_after_it(tmp_path):
    shop = Shop(tmp_path)
    assert shop.reruns() == {}
    shop.deliver("on-the-last-date", 22)
    (tmp_path / "events-again.csv").write_bytes((tmp_path / "events.csv").read_bytes())
    assert shop.reruns() == {}
    shop.deliver("late", 18)
    assert list(shop.reruns()) == [22]
    shop.deliver("before-a-skipped-date", 9)
    assert list(shop.reruns()) == DAYS
    shop.run(DAYS)
    assert shop.reruns() == {}
    (tmp_path / "events-late.csv").unlink()
    assert list(shop.reruns()) == [22]


def test_a_late_event_reruns_the_rolling_dates_after_it_and_only_the_fits_that_saw_it(
    tmp_path, home
):
    shop = Shop(tmp_path, protocol='name = "rolling"\ntest_days = 1')
    fits = set(home.glob("store/fit/*"))
    assert shop.reruns() == {}
    shop.deliver("late", 21)
    assert list(shop.reruns()) == [22]
    shop.run([22])
    assert shop.reruns() == {}
    assert (len(fits), len(set(home.glob("store/fit/*")) - fits)) == (6, 1)


def test_a_changed_cell_counts_and_only_a_whole_run_settles_it(tmp_path):
    shop = Shop(tmp_path)
    first, *rest = walks()
    write_events(tmp_path / "events.csv", [(first[0], "corrected", first[2]), *rest])
    found = shop.reruns()
    assert list(found) == [18, 22]
    shop.run([18], whole=False)
    shop.run([22])
    assert shop.reruns() == {18: found[18]}


def test_a_change_undone_and_made_again_gets_a_new_name(tmp_path):
    shop, names = Shop(tmp_path), set()
    for _ in range(2):
        shop.deliver("late", 20)
        names.add(shop.reruns()[22])
        shop.run([22])
        (tmp_path / "events-late.csv").unlink()
        shop.run([22])
    assert len(names) == 2


def test_only_the_attributes_of_items_already_seen_matter(tmp_path):
    items = tmp_path / "items.csv"
    items.write_text("item,genre\ni1,jazz\n")
    shop = Shop(tmp_path, dataset='items = { path = "items.csv", attributes = ["genre"] }')
    items.write_text("item,genre\ni1,jazz\nunsold,folk\n")
    assert shop.reruns() == {}
    items.write_text("item,genre\ni1,soul\n")
    assert list(shop.reruns()) == [18, 22]


def test_dates_beyond_the_limit_are_named_and_left(tmp_path, capfd):
    shop = Shop(tmp_path, top="rerun_dates = 1")
    shop.deliver("late", 9)
    assert list(shop.reruns()) == [22]
    assert (
        "backfill shop --from 2023-11-10T00:00:00+00:00 --to 2023-11-18" in capfd.readouterr().err
    )


def test_a_file_that_still_grows_is_waited_for(tmp_path, monkeypatch):
    shop = Shop(tmp_path)
    shop.deliver("late", 20)

    def write_on(_):
        with (tmp_path / "events-late.csv").open("a") as file:
            file.write(f"u2,i2,{int(at(15).timestamp())}\n")

    with monkeypatch.context() as patch:
        patch.setattr(new_data.time, "sleep", write_on)
        with pytest.raises(UnavailableError, match=r"events-late\.csv .* still being written"):
            shop.reruns()
    assert list(shop.reruns()) == [18, 22]


def test_a_date_that_met_a_bad_file_reruns_once_it_is_mended(tmp_path):
    shop = Shop(tmp_path)
    (tmp_path / "events-bad.csv").write_text("user,item,time\nu1,i1,-\nu1,i2,1700000000\n")
    shop.run([25])
    (tmp_path / "events-bad.csv").unlink()
    assert list(shop.reruns()) == [25]
    shop.run([25])
    assert shop.reruns() == {}


@pytest.mark.parametrize(("ties", "affected"), [("shuffled", []), ("source", [18, 22])])
def test_the_order_of_rows_counts_only_if_ties_keep_it(tmp_path, ties, affected):
    shop = Shop(tmp_path, protocol=f'name = "caser"\nties = "{ties}"')
    write_events(tmp_path / "events.csv", walks()[::-1])
    assert list(shop.reruns()) == affected


def test_a_rerun_that_cannot_read_the_files_is_not_started_again(tmp_path):
    shop = Shop(tmp_path)
    shop.deliver("late", 20)
    found = shop.reruns()
    bad = tmp_path / "events-bad.csv"
    bad.write_text("user,item,time\nu1,i1,-\nu1,i2,1700000000\n")
    shop.run([22])
    bad.unlink()
    assert shop.reruns() == found


def test_a_rerun_names_the_files_and_counts_the_events_before_its_date(tmp_path):
    shop = Shop(tmp_path)
    shop.deliver("a", 16)
    shop.deliver("b", 20)
    write_events(tmp_path / "events.csv", walks()[1:])
    files = "New: events-a.csv, events-b.csv. Changed: events.csv."
    assert new_data.reasons(Job(shop.benchmark), [at(day) for day in shop.reruns()]) == {
        at(
            18
        ): f"In shop, 1 event came late and 1 event went, from 2023-11-14 to 2023-11-16. {files}",
        at(
            22
        ): f"In shop, 2 events came late and 1 event went, from 2023-11-14 to 2023-11-20. {files}",
    }
