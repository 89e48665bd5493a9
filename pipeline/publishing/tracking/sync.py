"""Makes MLflow's runs, tags, artifacts and alias equal the ledger. It is safe to repeat."""

from mlflow.entities import Run

from pipeline.errors import SeqbenchError
from pipeline.ledger.facts import Record
from pipeline.publishing.bulletin import registry_name
from pipeline.publishing.tracking import artifacts, champion, runs
from pipeline.publishing.tracking.entries import publish_entries
from pipeline.publishing.tracking.experiment import Experiment
from pipeline.publishing.tracking.models import FOLDER
from pipeline.publishing.tracking.overview import publish_overview
from pipeline.publishing.tracking.parent import publish_summary
from pipeline.publishing.tracking.receipts import Receipt
from pipeline.publishing.tracking.replaced import mark_current, mark_replaced
from pipeline.publishing.tracking.tags import CONTENT, KEY, PARENT, REPORT, SUPERSEDED
from pipeline.publishing.tracking.view import Day, View


class Sync:
    def __init__(self, experiment: Experiment, view: View) -> None:
        self._experiment, self._view, self._client = experiment, view, experiment.client
        # Of two with one content or key, the active one stands.
        found = sorted(experiment.runs(""), key=lambda run: run.info.lifecycle_stage == "active")
        self._models = [run for run in found if run.data.tags.get("kind") == "model"]
        self._parents = [run for run in found if run.data.tags.get("kind") == "benchmark"]
        active = (run for run in found if run.info.lifecycle_stage == "active")
        self._entries = [run for run in active if run.data.tags.get("kind") == "entry"]
        self._by_content = {run.data.tags.get(CONTENT, ""): run for run in self._models}
        self._by_key = {run.data.tags.get(KEY): run for run in self._parents}
        self._checked: list[Run] = []
        self._lost_files = False

    def run(self) -> Receipt:
        view = self._view
        # These first: if their files are gone, the other dates' are looked at too.
        days = sorted(view.days, key=lambda day: day.as_of not in view.reports)
        holders = [self._result(record, is_champion=True) for _, record in view.champions]
        parents = {day.as_of: self._day(day) for day in days}
        self._supersede([run for run in parents.values() if run])
        if view.moves_alias:
            self._move_aliases(holders)
            publish_entries(self._experiment, view, self._entries, self._by_content)
            publish_overview(self._experiment, view)
        own = parents.get(view.as_of)
        return Receipt(
            experiment_id=self._experiment.id,
            parent_id=own.info.run_id if own else None,
            artifacts=[run.info.artifact_uri for run in self._checked],
        )

    def _day(self, day: Day) -> Run | None:
        checks = day.as_of in self._view.reports or self._lost_files
        children = [run for record in day.records if (run := self._result(record, checks))]
        parent = self._parent(day, checks)
        for child in children:
            self._experiment.tag(child, **{PARENT: parent.info.run_id} if parent else {})
            mark_current(self._experiment, child)
        return parent

    def _result(self, record: Record, checks: bool = True, is_champion: bool = False) -> Run | None:
        experiment, view = self._experiment, self._view
        if run := self._restored(self._by_content.get(record.identity)):
            if not checks or (
                runs.has_files(experiment, run, record.is_trained)
                and (not is_champion or runs.has_whole_model(experiment, run))
            ):
                self._checked += [run] if checks else []
                return run
            self._lost_files = True
        if not (result := view.result_of(record)):
            return None if is_champion else run
        if run:
            runs.log_files(experiment, run, result, view.package_of(result))
        else:
            run = runs.publish_result(experiment, result, view.package_of(result))
            self._by_content[record.identity] = run
            self._models.append(run)
        self._checked.append(run)
        return run

    def _parent(self, day: Day, checks: bool) -> Run | None:
        run, summary = self._restored(self._by_key.get(day.key)), self._view.reports.get(day.as_of)
        if run:
            tags = run.data.tags
            is_fresh = tags.get(CONTENT) == day.content or (day.is_converted and REPORT not in tags)
            if summary:
                is_fresh = (tags.get(CONTENT), tags.get(REPORT)) == (day.content, summary.key)
            if is_fresh and (not checks or artifacts.listing(self._client, run)):
                self._checked += [run] if checks else []
                return run
        if not (summary := summary or self._view.summary_of(day.as_of)).files:
            return run
        run = publish_summary(self._experiment, day.key, day.as_of, summary, day.content)
        self._checked.append(run)
        return run

    def _restored(self, run: Run | None) -> Run | None:
        if run and run.info.lifecycle_stage != "active":
            self._client.restore_run(run.info.run_id)
            fresh = self._client.get_run(run.info.run_id)
            self._by_content |= {key: fresh for key, one in self._by_content.items() if one is run}
            return fresh
        return run

    def _supersede(self, parents: list[Run]) -> None:
        """On a shared server, the runs of another store's benchmark of this name are left alone."""
        state, experiment = self._view.state, self._experiment
        for run in parents:
            mark_current(experiment, run)
        active = [run for run in self._models if run.info.lifecycle_stage == "active"]
        current = [run for run in active if run.data.tags.get(CONTENT) in state.current]
        heirs = {key: run for run in (*parents, *current) for key in _posts(run)}
        replaced, theirs = [], set()
        for run in active:
            content = run.data.tags.get(CONTENT)
            if content in state.current:
                continue
            if content in state.known or (experiment.is_private and SUPERSEDED in run.data.tags):
                replaced.append(run)
            elif content:
                theirs.add(run.data.tags.get(PARENT))
        stay = {run.info.run_id for run in parents} | theirs
        replaced += [
            run
            for run in self._parents
            if run.info.lifecycle_stage == "active" and run.info.run_id not in stay
        ]
        for run in replaced:
            wanted = [*_posts(run), (run.data.tags.get("as_of"),)]
            mark_replaced(experiment, run, next(filter(None, map(heirs.get, wanted)), None))

    def _move_aliases(self, holders: list[Run | None]) -> None:
        view, client = self._view, self._client
        champions = {
            held.name: (held, run) for (held, _), run in zip(view.champions, holders, strict=True)
        }
        problems = []
        for standing in view.state.standings.values():
            name = registry_name(view.benchmark, standing.place)
            if standing.questions:
                continue
            if not standing.champion:
                champion.uncrown(client, name, view.state.known)
                continue
            held, run = champions[name]
            if not run:
                problems.append(
                    f"the model of {held.uri} is gone from MLflow and the store; rerun its date"
                )
            elif not standing.champion.by_hand and self._is_anothers(name):
                problems.append(
                    f"{held.uri} is on a model that this store has never seen. Give the benchmark "
                    "another name, or take the alias with `seqbench promote`"
                )
            else:
                package = view.restocks.get(standing.place)
                folder = runs.log_restocked(self._experiment, run, package) if package else FOLDER
                champion.crown(client, held, run, folder, view.result_of(standing.champion.record))
        if problems:
            raise SeqbenchError("\n".join(problems))

    def _is_anothers(self, name: str) -> bool:
        if self._experiment.is_private:
            return False
        held = champion.aliased(self._client, name)
        return bool(
            held and CONTENT in held.tags and held.tags[CONTENT] not in self._view.state.known
        )


def _posts(run: Run) -> list[tuple[str | None, ...]]:
    """What a successor would have in common with the run, the closest first."""
    tags = run.data.tags
    if tags.get("kind") == "benchmark":
        return [(tags.get("as_of"),)]
    entry = tuple(map(tags.get, ("as_of", "dataset", "protocol", "model")))
    return [(*entry, tags.get("seed")), entry]
