"""Seeded months of all that can happen to a benchmark, with every view checked after each step."""

import itertools
import os
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

import pytest
from mlflow import MlflowClient

from pipeline import api
from pipeline.errors import SeqbenchError
from pipeline.ledger.log import Ledger
from pipeline.ledger.state import derive
from pipeline.publishing.tracking import artifacts
from pipeline.settings import read_settings
from pipeline.steps import runner
from pipeline.store.outputs import Store
from tests.examples import seqbench
from tests.shop import BROKEN, GOOD, POP, Shop, before, date, events
from tests.verdicts import without_charts as without_charts

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("mlflow_client")]

WEEKS = range(1, 5)
CRASHING = 'name = "crashing.py:Crashing"\nlabel = "live"'
FILES = [(GOOD, POP), (BROKEN, POP), (CRASHING, POP), (GOOD + "\nfade = 0.5", POP), (GOOD,), (POP,)]
WRITES = [
    *((Store, name) for name in ("write", "claim")),
    *((MlflowClient, name) for name in ("create_run", "log_batch", "set_terminated")),
    (artifacts, "upload"),
    *((MlflowClient, name) for name in ("create_model_version", "set_registered_model_alias")),
]


class Killed(BaseException):
    pass


class Month:
    def __init__(self, folder, seed, monkeypatch):
        self.rng, self.patch, self.root = random.Random(seed), monkeypatch, folder
        self.shop, self.past = Shop(folder / "shop", test_days=2 if seed % 2 else None), []
        (folder / "shop/crashing.py").write_text(
            "from pipeline.models.pop import Pop\nclass Crashing(Pop):\n def fit(self, _): 1 / 0"
        )
        self.run(1)

    def run(self, week=None):
        week = week or self.rng.choice(WEEKS)
        results = self.shop.run(week)
        self.past.append(results)
        if results.results:  # A whole run leaves its date with its own results and no others.
            tags = [run.data.tags for run in self.shop.runs()]
            here = {one["seqbench.content"] for one in tags if one["as_of"][:10] == date(week)}
            assert here == {result.identity for result in results.results}

    def narrowed_run(self):
        holder = self.shop.holder()
        label = "pop" if self.rng.choice(self.shop.models) == POP else "live"
        options = self.rng.choice([{"seeds": 1}, {"models": label}])
        self.shop.run(self.rng.choice(WEEKS), **options)
        assert not holder or self.shop.holder().info.run_id == holder.info.run_id

    def edit(self):
        self.shop.edit(*self.rng.choice(FILES[1:]))
        self.run()

    def undo(self):
        self.shop.edit(*FILES[0])
        self.shop.deliver(events())
        self.run()

    def late_events(self):
        user, _, time = self.rng.choice(self.shop.rows)
        self.shop.deliver([*self.shop.rows, (user, f"late{len(self.shop.rows)}", time + 1)])
        self.run()

    def withdraw(self):
        week = self.rng.choice(WEEKS)
        gone = set(before(week, self.shop.rows)) - set(
            before(self.rng.choice([0, week - 1]), self.shop.rows)
        )
        self.shop.deliver([row for row in self.shop.rows if row not in gone] or events()[-1:])
        self.run(week)

    def clear_a_task(self):
        """As Airflow does it: with the old run's endings, and the steps after it or not."""
        old = self.rng.choice(self.past)
        current = {run.info.run_id for run in self.shop.runs()}
        ids, done = list(old.steps), old.walk.model_copy(deep=True)
        job = replace(old.job, settings=read_settings())
        for step_id in dict.fromkeys([self.rng.choice(ids[1:]), *ids[ids.index("record") :]]):
            with suppress(Exception):  # The gate, or an input that `clean` has freed.
                if old.steps[step_id].can_run(done):
                    runner.execute(job, old.steps, step_id, done)
        if any(later.job.as_of == old.job.as_of and later.results for later in self.after(old)):
            assert {run.info.run_id for run in self.shop.runs()} == current

    def after(self, run):
        return self.past[[one is run for one in self.past].index(True) + 1 :]

    def kill(self):
        week, calls = self.rng.choice(WEEKS), itertools.count()
        self.shop.deliver([*self.shop.rows, ("u1", f"k{len(self.shop.rows)}", events()[30][2] + 1)])
        last = self.rng.randrange(45)

        def dying(real):
            def call(*arguments, **options):
                if next(calls) >= last:
                    raise Killed
                return real(*arguments, **options)

            return call

        with self.patch.context() as patch, suppress(Killed):
            for owner, name in WRITES:
                patch.setattr(owner, name, dying(getattr(owner, name)))
            self.shop.run(week)
        holder, status = self.shop.holder(), self.shop.status()
        if holder:
            assert self.shop.recommend("i1")
        if status.is_announced and "pending" not in self.shop.states():
            assert (holder and holder.data.tags["seqbench.content"]) == (
                status.champion and status.champion.identity
            )
        self.run()  # Of any date.

    def promote(self):
        model, week = self.rng.choice(["live", "pop"]), self.rng.choice([None, *WEEKS])
        try:
            api.promote(self.shop.path, model, as_of=week and date(week))
        except SeqbenchError:
            return
        assert self.shop.champion()[0] == model
        assert not week or self.shop.champion()[1] == date(week)

    def clean(self):
        champion = self.shop.champion()
        api.clean(days=0)
        state = self.ledger().state()
        assert all(self.ledger().store.find(record.ref) for record in state.current.values())
        assert self.shop.champion() == champion

    def move_the_home(self):
        home = read_settings().home
        moved = home.rename(self.root / f"home-{self.rng.getrandbits(32)}")
        self.patch.setenv("SEQBENCH_HOME", str(moved))
        self.run()
        assert not home.exists()

    def ledger(self):
        return Ledger(Store(read_settings()), "shop")

    def assert_sound(self):
        self.shop.assert_agreement()
        facts, champion = self.ledger().facts(), self.shop.status().champion
        self.rng.shuffle(facts)
        state = derive(facts)
        assert (state.current, state.kept) == ((s := self.ledger().state()).current, s.kept)
        [standing] = state.standings.values()
        assert (standing.champion and standing.champion.record.identity) == (
            champion and champion.identity
        )
        assert not champion or standing.champion.reason == champion.reason
        if champion and not standing.champion.by_hand:
            judged = [one for one in standing.judged.values() if champion.model in one.models]
            assert (
                any(
                    one.round.whole
                    and not one.fault
                    and one.models[champion.model].state == "passed"
                    for one in judged
                    if one.round.versions[champion.model].id == standing.champion.version.id
                )
                or "narrowed" in champion.reason
            )


ACTIONS = [
    *("run", "narrowed_run", "edit", "undo", "late_events", "withdraw"),
    *("clear_a_task", "kill", "promote", "clean", "move_the_home"),
]


@pytest.mark.parametrize("seed", range(int(os.environ.get("MONTHS", 1))))
def test_all_views_agree_after_every_step(tmp_path, monkeypatch, seed):
    month, told = Month(tmp_path, seed, monkeypatch), []
    for action in month.rng.sample(ACTIONS * 2, 2 * len(ACTIONS)):
        told.append(action)
        print("==", *told)
        getattr(month, action)()
        month.assert_sound()


@pytest.mark.stack
def test_runs_at_once_end_as_they_would_in_turn(tmp_path, monkeypatch):
    def ending(name, workers):
        monkeypatch.setenv("SEQBENCH_HOME", str(tmp_path / name))
        # Two copies of one project, the second with a broken edit.
        good, broken = Shop(tmp_path / "good"), Shop(tmp_path / "broken", models=[BROKEN, POP])
        runs = [(good, 1), (broken, 2), (good, 1), (broken, 3)]
        with ThreadPoolExecutor(workers) as pool:
            ended = pool.map(
                lambda one: seqbench("run", one[0].path, "--as-of", date(one[1])), runs
            )
            assert not [one.stderr for one in ended if "failed   announce" in one.stderr]
        good.assert_agreement()
        return good.champion(), good.current(), good.states(), len(good.runs(current=False))

    in_turn = ending("in-turn", 1)
    assert in_turn[0] == ("live", date(1), "markov")
    assert ending("at-once", 4) == in_turn
