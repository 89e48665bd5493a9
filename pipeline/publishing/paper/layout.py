"""A paper's table as panels of text that fit a page, and its caption."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pipeline.data.candidates import negatives_in_words
from pipeline.evaluation.leaderboard import LEAST_SEEDS
from pipeline.evaluation.statistics import LEVEL
from pipeline.publishing.paper.contests import Contest, PaperTable
from pipeline.store.names import short_date
from pipeline.store.result import grouped

GAP, NOT_APPLICABLE, STAR = "missing", "n/a", "*"
MOST_LINES = 40
HEAD_LINES = 3
_MOST_COLUMNS = 8


@dataclass(frozen=True)
class Printed:
    text: str
    spread: str = ""
    place: int | None = None
    is_starred: bool = False


Lines = list[list[Printed]]


@dataclass(frozen=True)
class Panel:
    datasets: list[tuple[str, int]]  # Each with the number of its columns.
    headings: list[str]
    costs: list[bool]  # For each heading. Costs differ in their number of digits.
    blocks: list[Lines]  # A rule goes between two. A line starts with its name.

    @property
    def height(self) -> int:
        return HEAD_LINES + sum(map(len, self.blocks))


def panels(table: PaperTable) -> Iterator[Panel]:
    for datasets in _side_by_side(grouped(table.contests, lambda one: one.findings.place)):
        contests = [contest for dataset in datasets for contest in dataset]
        spans = [(dataset[0].findings.title, _width(dataset)) for dataset in datasets]
        headings = [heading for contest in contests for heading in _headings(contest)]
        costs = [contest.criterion.is_cost for contest in contests for _ in _headings(contest)]
        lines = list(_lines(table, contests))
        for start in range(0, len(lines), MOST_LINES - HEAD_LINES):
            blocks = grouped(lines[start : start + MOST_LINES - HEAD_LINES], lambda one: one[0])
            yield Panel(spans, headings, costs, [[line for _, line in block] for block in blocks])


def _side_by_side(datasets: list[list[Contest]]) -> list[list[list[Contest]]]:
    """As few panels as will do, and those about equally wide."""
    most = max(1, _MOST_COLUMNS // max(map(_width, datasets)))
    count = -(-len(datasets) // most)
    size = -(-len(datasets) // count)
    return [datasets[start : start + size] for start in range(0, len(datasets), size)]


def _width(contests: Sequence[Contest]) -> int:
    return sum(len(_headings(contest)) for contest in contests)


def _headings(contest: Contest) -> list[str]:
    return [contest.criterion.heading, *["Published"] * bool(contest.published)]


def _lines(table: PaperTable, contests: list[Contest]) -> Iterator[tuple[str, list[Printed]]]:
    """Each with the name of its block."""
    for label, role in table.roles.items():
        yield role, [Printed(label), *(cell for one in contests for cell in _figures(one, label))]
        if role == "ours":
            yield role, [Printed("Gain"), *(cell for one in contests for cell in _gain(one, label))]


def _figures(contest: Contest, label: str) -> Iterator[Printed]:
    criterion = contest.criterion
    if mean := contest.means.get(label):
        spread = "" if mean.spread is None or criterion.is_cost else criterion.printed(mean.spread)
        yield Printed(criterion.printed(mean.value), spread, contest.places.get(label))
    else:
        yield Printed(GAP if label in contest.findings.gaps else NOT_APPLICABLE)
    if contest.published:
        published = contest.published.get(label)
        yield Printed("" if published is None else criterion.printed(published))


def _gain(contest: Contest, ours: str) -> Iterator[Printed]:
    gain = contest.gain
    if contest.criterion.is_cost:
        yield Printed("")
    elif gain:
        text = NOT_APPLICABLE if gain.share is None else f"{gain.share:+.1%}"
        yield Printed(text.replace("-", "\N{MINUS SIGN}"), is_starred=gain.is_significant)
    else:
        has_gaps = ours in contest.findings.gaps or (
            contest.findings.gaps and ours in contest.means
        )
        yield Printed(GAP if has_gaps else NOT_APPLICABLE)
    if contest.published:
        yield Printed("")


def caption(table: PaperTable) -> str:
    among = "over the whole"
    if table.splits[0].is_sampled:
        words = (negatives_in_words(one.split.info) for one in table.splits if one.split)
        negatives = " or ".join(dict.fromkeys(filter(None, words))) or "sampled negatives"
        among = f"among {negatives}, not over the whole"
    date = f", as of {short_date(table.date)}" if table.date else ""
    sentences = [f"Test results under {table.protocol}{date}, ranked {among} catalogue."]
    counts = {len(seeds) for findings in table.splits for seeds in findings.results.values()}
    if max(counts, default=1) > 1:
        seeds = " to ".join(map(str, sorted({min(counts), max(counts)})))
        sentences.append(f"Mean ± standard deviation over {seeds} seeds.")
    elif counts:
        sentences.append("One seed.")
    sentences.append("The best is bold and the second underlined.")
    if any(contest.criterion.sign < 0 for contest in table.contests):
        sentences.append("↓: lower is better.")
    for ours in table.labels("ours"):
        sentences += _about_the_gain(table, ours, min(counts, default=LEAST_SEEDS))
    if any(findings.gaps for findings in table.splits):
        sentences.append(f"Marks and gains leave out the results that are {GAP}.")
    if table.sources:
        sentences.append(f"Published: {'; '.join(one.rstrip('.') for one in table.sources)}.")
    return " ".join(sentences)


def _about_the_gain(table: PaperTable, ours: str, seeds: int) -> Iterator[str]:
    yield f"Gain: of {ours} over the best other model."
    yield (
        f"{STAR}: significant (p < {LEVEL}; two-sided t-test, paired by user"
        f"{', with the variance over seeds' * (seeds > 1)})."
    )
    if seeds < LEAST_SEEDS:
        yield f"With fewer than {LEAST_SEEDS} seeds, another seed may turn that round."
    untested = {c.criterion.title: 0 for c in table.contests if c.gain and c.gain.p_value is None}
    if untested:
        yield f"Not tested, for lack of a figure for each user: {', '.join(untested)}."
    if table.labels("variant"):
        yield f"The variants of {ours}, below the gain, are not ranked."
