"""Marks runs and their reports as replaced, or as current again."""

import html
import re

from mlflow.entities import Run

from pipeline.publishing.descriptions import linked, our_part, rewritten
from pipeline.publishing.report import FILE
from pipeline.publishing.tracking import artifacts
from pipeline.publishing.tracking.experiment import LONGEST_DESCRIPTION, Experiment
from pipeline.publishing.tracking.links import SEEDS_VIEW, page_link, run_route, view_route
from pipeline.publishing.tracking.tags import DESCRIPTION, NAME, SUPERSEDED

_SUFFIX = " (replaced)"
_NOTICE = re.compile(r"\A\*\*Replaced\.\*\*.*\s*")
_BANNER = re.compile(r'<body>(<p id="replaced".*?</p>)?')
_BANNER_STYLE = (
    "background: #fde8e8; border: 2px solid #d1495b; padding: 10px; overflow-wrap: anywhere"
)


def mark_current(experiment: Experiment, run: Run) -> None:
    if _is_marked(run):
        _mark(experiment, run, "", "")
    else:
        experiment.tag(run, **{SUPERSEDED: "false"})


def mark_replaced(experiment: Experiment, run: Run, successor: Run | None) -> None:
    """Once: when the successor is replaced in its turn, its own notice leads on."""
    if _is_marked(run):
        return
    route, name = view_route(experiment.id, SEEDS_VIEW), "the current runs"
    if successor:
        route = run_route(experiment.id, successor.info.run_id)
        name = successor.info.run_name.removesuffix(_SUFFIX)
    # In full, as MLflow shows a report in a frame whose links cannot leave it.
    address = html.escape(page_link(experiment.origin.settings, route))
    banner = (
        f'<p id="replaced" style="{_BANNER_STYLE}"><b>Replaced.</b> These figures are no longer '
        f'current. See <a href="{address}" target="_blank">{address}</a></p>'
    )
    _mark(
        experiment,
        run,
        f"**Replaced.** This is no longer current. See {linked(name, route)}.",
        banner,
    )


def _is_marked(run: Run) -> bool:
    """A person may have renamed it, or written another description."""
    notice = _NOTICE.match(our_part(run.data.tags.get(DESCRIPTION)))
    return bool(notice) or run.info.run_name.endswith(_SUFFIX)


def _mark(experiment: Experiment, run: Run, notice: str, banner: str) -> None:
    if run.data.tags.get("kind") == "benchmark":
        _put_on_report(experiment, run, banner)
    before = run.data.tags.get(DESCRIPTION)
    description = rewritten(
        before, [notice, _NOTICE.sub("", our_part(before))], LONGEST_DESCRIPTION
    )
    name = run.info.run_name.removesuffix(_SUFFIX) + _SUFFIX * bool(notice)
    experiment.tag(
        run, **{DESCRIPTION: description, NAME: name, SUPERSEDED: str(bool(notice)).lower()}
    )


def _put_on_report(experiment: Experiment, run: Run, banner: str) -> None:
    with experiment.origin.store.scratch() as scratch:
        if page := artifacts.download(experiment.client, run, FILE, scratch):
            text = page.read_text(encoding="utf-8")
            page.write_text(
                _BANNER.sub(lambda _: f"<body>{banner}", text, count=1), encoding="utf-8"
            )
            artifacts.upload(experiment.client, run, page)
