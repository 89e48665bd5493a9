"""RecBole, RecTools and RePlay beside our models at the same settings."""

from tests.speed.environments import peer_python
from tests.speed.files import read_figures, write_benchmark
from tests.speed.matched import CASER_AUTHORS, DIFFERENCES, MATCHES
from tests.speed.processes import call, seqbench
from tests.speed.report import at_least

SECONDS_EACH = 8
EPOCH_GOAL, LOAD_GOAL = 5, 15
LIST_LENGTH = 10
METRICS = ("recall_at_10", "ndcg_at_10")


def run(report, options):
    race = Race(report, options)
    if not options.models:
        race.authors()
    loads = race.epochs()
    if loads:
        race.loading(loads)
    if options.train_peers:
        race.quality()


class Race:
    def __init__(self, report, options):
        self.report, self.options, self.home = report, options, options.scratch
        self.budget = options.seconds or SECONDS_EACH
        chosen = (one for one in MATCHES if not options.models or one.name in options.models)
        self.matches = [match for match in chosen if match.peer in options.peers]
        self.pythons = {peer: peer_python(options, peer) for peer in options.peers}
        self.benchmark = write_benchmark(self.home, options.dataset, "leave-one-out")
        # RecBole filters for itself, as that is part of what is timed.
        everything = write_benchmark(
            self.home / "all",
            options.dataset,
            "leave-one-out",
            min_user_events=1,
            min_item_events=1,
        )
        self.events = {}
        for filtered, benchmark in ((True, self.benchmark), (False, everything)):
            out = self.events[filtered] = benchmark.with_suffix(".csv")
            call("splitting.write_events", self.home, benchmark=benchmark, out=out)

    def _theirs(self, match, function, **arguments):
        return call(
            f"callers.{match.peer}.{function}",
            self.home,
            python=self.pythons[match.peer],
            folder=self.home,
            events=self.events[match.peer != "recbole"],
            model=match.peer_model,
            settings=match.peer_settings,
            **arguments,
        )

    def _ours(self, benchmark, name, settings, **arguments):
        arguments |= {"benchmark": benchmark, "name": name, "settings": settings}
        return call("ours.time_model", self.home, budget=self.budget, **arguments)

    def authors(self):
        benchmark = write_benchmark(self.home, self.options.dataset, "caser")
        ours, theirs = self._ours(benchmark, "caser", CASER_AUTHORS), self.options.authors_epoch
        add = self.report.table(
            "Caser at its authors' settings, on train and validation",
            ["Epoch s", "Steps", "Timed", "Peak MB", "--authors-epoch", "Times faster", "Goal"],
        )
        ratio = theirs and theirs / ours.result["seconds"]
        add(*_epoch(ours), theirs, ratio, ratio and at_least(ratio, EPOCH_GOAL))

    def epochs(self):
        """Returns the runs that also timed a load."""
        add = self.report.table(
            f"Epochs on {self.options.dataset}, leave-one-out",
            ["Model", "Tool", "Epoch s", "Steps", "Timed", "Peak MB", "Times faster", "Goal"],
            DIFFERENCES,
        )
        ours, loads = {}, []
        for match in self.matches:
            name = match.name
            if name not in ours:
                ours[name] = self._ours(
                    self.benchmark, name, match.settings, latest=name == "sasrec"
                )
                add(name, "seqbench", *_epoch(ours[name]))
            theirs = self._theirs(match, "time_epoch", budget=self.budget)
            ratio = theirs.result["seconds"] / ours[name].result["seconds"]
            add(name, match.peer, *_epoch(theirs), ratio, at_least(ratio, EPOCH_GOAL))
            if match.peer == "rectools":
                self.options.rectools_epoch = theirs.result["seconds"]
            if "load_seconds" in theirs.result:
                loads.append(theirs)
        return loads

    def loading(self, loads):
        add = self.report.table(
            "Load, filter and split",
            ["Tool", "Seconds", "Peak MB", "Times faster", "Goal"],
            "From a text file to what a model trains on, after imports. Each is the fastest of "
            f"{len(loads)} loads; RecBole's are those above, and its peak includes training.",
        )
        homes = (self.home / f"new-{number}" for number in range(len(loads)))
        runs = (call("splitting.time_split", h, benchmark=self.benchmark, load=True) for h in homes)
        ours = min(runs, key=lambda done: done.result["seconds"])
        recbole = min(loads, key=lambda done: done.result["load_seconds"])
        seconds = recbole.result["load_seconds"]
        ratio = seconds / ours.result["seconds"]
        add("seqbench", ours.result["seconds"], ours.peak_mb)
        add("recbole", seconds, recbole.peak_mb, ratio, at_least(ratio, LOAD_GOAL))

    def quality(self):
        epochs, out, lists = self.options.train_peers, self.home / "out", self.home / "lists.csv"
        add = self.report.table(
            f"Test quality after {epochs} epochs, all scored by seqbench",
            ["Model", "Tool", *METRICS, "Training s"],
            "Each tool keeps its own learning rate. Peers give their last epoch. Ours gives the "
            "best on validation, its time includes that, and its sasrec trains on all events.",
        )
        ours = {m.name: {"name": m.name, "epochs": epochs} | m.settings for m in self.matches}
        benchmark = write_benchmark(
            self.home / "quality", self.options.dataset, "leave-one-out", ours.values()
        )
        seqbench(self.home, "run", benchmark, "--out", out)
        figures = read_figures(out)
        for name in ours:
            quality = (f"{figures[name, metric]:.4f}" for metric in METRICS)
            add(name, "seqbench", *quality, figures[name, "train_seconds"])
        for match in self.matches:
            done = self._theirs(match, "write_lists", epochs=epochs, length=LIST_LENGTH, out=lists)
            label = f"{match.peer}-{match.name}"
            seqbench(self.home, "score", benchmark, "--lists", lists, "--name", label, "--out", out)
            quality = (f"{read_figures(out)[label, metric]:.4f}" for metric in METRICS)
            add(match.name, match.peer, *quality, done.result["seconds"])


def _epoch(done):
    return *(done.result[key] for key in ("seconds", "steps", "timed")), done.peak_mb
