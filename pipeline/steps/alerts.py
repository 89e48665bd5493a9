"""Tells the receivers in SEQBENCH_NOTIFY of failed runs, failed gates and new champions."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from pipeline import progress
from pipeline.definition.plan import Plan
from pipeline.errors import SeqbenchError, UnavailableError, reason
from pipeline.ledger.state import Standing
from pipeline.publishing.alerts.outbox import Outbox
from pipeline.publishing.alerts.receivers import check_receivers, send, without_secrets_of
from pipeline.publishing.alerts.wording import News, compose
from pipeline.publishing.announced import read_announced
from pipeline.settings import Settings, read_settings
from pipeline.steps.endings import Walk
from pipeline.steps.job import Job
from pipeline.steps.runner import RECORD
from pipeline.store.names import short_date
from pipeline.store.objects import Objects
from pipeline.store.outputs import Store

_OUT_OF_REACH = (SeqbenchError, UnavailableError)


class Alerts:
    """Gathers what one command or task has to tell, and sends it as one message."""

    def __init__(self, benchmark: str, settings: Settings, link: str | None = None) -> None:
        """`link` leads to where a failure can be looked into, if there is no report."""
        self._benchmark, self._settings, self._link = benchmark, settings, link
        self._failures: list[News] = []
        self._sound_dates: list[str] = []

    def hear(self, job: Job, steps: Plan, done: Walk, is_retried: bool = False) -> None:
        """Takes note of how a run ended or, with `is_retried`, of what it is stuck on."""
        if not self._settings.notify:
            return
        date, alarms, report = short_date(job.as_of or ""), list(_alarms(job, done)), None
        with suppress(*_OUT_OF_REACH):
            if "announce" in done:
                links = job.store.get(done.refs["announce"]).info
                report = links.get("url") or links.get("runs_url")
        count = len(self._failures)
        for split, alarm in alarms:
            self.add(
                News(kind="gate", subject=split, cause=alarm, date=date), report or job.task_url
            )
        for step_id, why in done.failures.items():
            if not (job.as_of and step_id in done.starved) and not (alarms and step_id == "gate"):
                title = steps[step_id].title if step_id in steps else step_id
                news = News(kind="run", subject=title, cause=why, date=date, is_retried=is_retried)
                self.add(news, job.task_url or report)
        if job.whole and len(self._failures) == count:
            self.all_clear(date)

    def add(self, failure: News, link: str | None = None) -> None:
        cause, link = without_secrets_of(self._settings, failure.cause), link or self._link
        self._failures.append(failure.model_copy(update={"cause": cause, "link": link}))

    def all_clear(self, date: str = "") -> None:
        # What keeps a run from starting has no date.
        self._sound_dates += [date, ""]

    def send(self, more_to_come: bool = False) -> None:
        """Also sends what is left from earlier. With `more_to_come`, a later call sends it all."""
        if self._settings.notify:
            try:
                self._send(more_to_come)
            except Exception as error:  # An alert fails nothing. Its text might hold a URL.
                progress.say(f"SEQBENCH_NOTIFY: nothing was sent ({type(error).__name__}).", "red")

    def _send(self, more_to_come: bool) -> None:
        spare = self._settings.home / "outbox"
        try:
            store = Store(self._settings)
            announced = read_announced(store, self._benchmark)
            outbox = Outbox(store, self._benchmark)
            if not more_to_come:
                outbox.notice(announced)
            self._post(outbox, self._failures, more_to_come)
            failures = []
        except _OUT_OF_REACH:
            failures = self._failures
        if failures or spare.exists():  # The store is down, or has been.
            try:
                self._post(Outbox(Objects(str(spare)), self._benchmark), failures, more_to_come)
            except _OUT_OF_REACH:  # This disk is full too, so nothing can be remembered.
                if failures and not more_to_come:
                    send(self._settings, compose(self._benchmark, failures))

    def _post(self, outbox: Outbox, failures: Sequence[News], more_to_come: bool) -> None:
        failed = {one.date for one in self._failures}
        outbox.forget([date for date in self._sound_dates if date not in failed])
        outbox.add(failures, held=more_to_come)
        if not more_to_come:
            outbox.flush(partial(send, self._settings))


@contextmanager
def alerting(source: str | Path) -> Iterator[Alerts]:
    """For a command on the benchmark that `source` names. An error that ends it is told too."""
    settings, path = read_settings(), Path(source).expanduser()
    is_file = path.suffix == ".toml" or path.is_file()
    link = (path if is_file else settings.home).absolute().as_uri()
    alerts = Alerts(path.stem if is_file else path.name, settings, link)
    check_receivers(settings)
    try:
        yield alerts
    except Exception as error:
        alerts.add(News(kind="run", subject="", cause=reason(error)))
        raise
    finally:
        alerts.send()


def tell_of_champions(job: Job) -> None:
    Alerts(job.benchmark.name, job.settings).send()


def recorded_splits(job: Job, done: Walk) -> list[tuple[Standing, list[str]]]:
    """Each with the run's models. None if the ledger is out of reach, which has failed a step."""
    with suppress(*_OUT_OF_REACH):
        if RECORD in done:
            standings = job.ledger.state().standings
            splits = job.store.get(done.refs[RECORD]).info["splits"]
            return [(standings[one["dataset"], one["protocol"]], one["models"]) for one in splits]
    return []


def _alarms(job: Job, done: Walk) -> Iterator[tuple[str, str]]:
    """Whether or not the file has a `[gate]` that fails the run for them."""
    for standing, models in recorded_splits(job, done):
        alarms, verdict = standing.alarms(job.as_of, models), standing.verdict(job.as_of)
        # Too little data is normal for an early date, but not after one that had enough.
        since = standing.champion.version.as_of if standing.champion else None
        if verdict.state in ("skipped", "withdrawn") and since and job.as_of and since < job.as_of:
            alarms = alarms or verdict.causes
        yield from ((" / ".join(standing.place), alarm) for alarm in alarms)
