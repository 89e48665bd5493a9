"""The Python call behind `seqbench ui`."""

import socket
import webbrowser
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline import progress
from pipeline.errors import SeqbenchError, unknown_name
from pipeline.publishing.tracking import links
from pipeline.publishing.tracking.tags import FIRST_VIEW
from pipeline.settings import read_settings

if TYPE_CHECKING:
    from pipeline.publishing.tracking.connection import Tracker


def ui(
    benchmark: str | Path | None = None, *, port: int | None = None, browser: bool = True
) -> None:
    """Opens the leaderboard of a benchmark, by default of the last with a new result.

    Unless a server has the runs already, it serves them on loopback until interrupted.
    """
    from pipeline.publishing.tracking.connection import mirror
    from pipeline.steps.mlflow_server import start_mlflow
    from pipeline.steps.processes import fetched, processes

    def show(link: str) -> None:
        print(link, flush=True)
        if browser:
            webbrowser.open(link)

    settings = read_settings()
    name = Path(benchmark).name.removesuffix(".toml") if benchmark else None
    route = mirror(settings, lambda tracker: _leaderboard(tracker, name))
    if links.is_served(settings):
        return show(links.page_link(settings, route))
    (logs := settings.home / "logs").mkdir(parents=True, exist_ok=True)
    with processes(logs) as group:
        address = start_mlflow(group, settings, _free(port))
        progress.say("Starting MLflow. Ctrl-C stops it.", "dim")
        group.watch(until=lambda: fetched(f"{address}/health") is not None)
        show(f"{address}/{route}")
        group.watch()
    return None


def _leaderboard(tracker: Tracker, name: str | None) -> str:
    client = tracker.client
    known = {one.experiment_id: one for one in client.search_experiments()}
    ids = [key for key, one in known.items() if name in (None, one.name)]
    if name and not ids:
        names = [one.name for one in known.values() if one.name != "Default"]
        raise SeqbenchError(f"MLflow has no runs of it: {unknown_name('benchmark', name, names)}")
    latest = client.search_runs(ids, "tags.kind = 'benchmark'", max_results=1)
    if not latest:
        return links.EXPERIMENTS_ROUTE
    experiment = known[latest[0].info.experiment_id]
    return links.view_route(
        experiment.experiment_id, experiment.tags.get(FIRST_VIEW, links.SEEDS_VIEW)
    )


def _free(port: int | None) -> int:
    from pipeline.steps.processes import require_free

    if port:
        require_free(links.HOST, port, "choose another with --port")
        return port
    with suppress(OSError), socket.create_server((links.HOST, links.PORT)):
        return links.PORT
    with socket.create_server((links.HOST, 0)) as spare:
        port = int(spare.getsockname()[1])
    progress.say(f"Port {links.PORT} is taken: put {port} in its place in a run's links.", "yellow")
    return port
