import shlex
from datetime import timedelta
from html.parser import HTMLParser

import polars as pl
import pytest

from pipeline.data.split_files import SplitFiles
from pipeline.publishing.report import breakdowns
from tests.examples import walks, write_benchmark
from tests.shop import Shop, date
from tests.verdicts import (
    CASER,
    LAST_EVENT,
    MARKOV,
    POP,
    TO_MLFLOW,
    run_without,
    scored,
    with_genres,
)

pytestmark = pytest.mark.usefixtures("mlflow_client")

HOSTILE = "<img src=x>'&"


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.texts = [], set(), []
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attrs}

    def handle_data(self, data):
        self.texts.append((self.tags[-1] if self.tags else "", data.strip()))


def test_the_report_has_every_part_needs_no_network_and_keeps_text_as_text(tmp_path):
    sweep = MARKOV + '\nrerank = { name = "mmr", relevance_weight = [0.3, 0.9] }'
    models = [f'{POP}\nlabel = "{HOSTILE}"', CASER, sweep]
    path = with_genres(tmp_path, title=HOSTILE, models=models, top=f'description = "{HOSTILE}"')
    run_without(TO_MLFLOW, path, "2023-11-22", models=[HOSTILE])
    results = run_without(TO_MLFLOW, path, "2023-11-24")
    assert not results.failures
    results.write(tmp_path)

    page = Page((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert not {"img", "script", "link", "iframe"} & set(page.tags)
    assert not {"src", "href", "xlink:href"} & page.attributes
    assert {"p", "td", "text"} <= {tag for tag, text in page.texts if text == HOSTILE}
    assert any(tag == "td" and text.startswith(f"{HOSTILE} ") for tag, text in page.texts)
    assert {
        "Means with 95% intervals",
        "Accuracy against diversity",
        "Quality against training time",
        "Learning curves",
        "By history length",
        "By item popularity",
        "Over the dates",
        "Audit",
        "Verdict: passed.",
    } <= {text for _, text in page.texts}
    [command] = [shlex.split(text) for tag, text in page.texts if tag == "pre" and text]
    assert command[:5] == ["seqbench", "run", "shop.toml", "--datasets", "shop"]
    assert command[-4:] == ["--seeds", "0", "--as-of", "2023-11-24"] and HOSTILE in command[-5]
    assert (tmp_path / "recall-ild.shop.leave-one-out.png").read_bytes().startswith(b"\x89PNG")


def test_the_breakdowns_equal_a_count_from_the_lists(tmp_path):
    longer = [(f"long-{user}", item, time) for user, item, time in walks(10, length=16, seed=1)]
    results = scored(write_benchmark(tmp_path, walks() + longer, protocol=LAST_EVENT))
    files = SplitFiles(results.results[0].sources["split"])
    events, top = files.scan().collect(), results.lists().filter(pl.col("rank") <= 10).collect()
    listed = set(top.select("user", "item").rows())
    lengths = dict(events["user"].value_counts().rows())
    counts = dict(events.filter(part="train")["item"].value_counts().rows())
    targets = events.filter(part="test").select("user", "item").rows()

    for records, size in (
        (
            breakdowns.by_history_length(files.split, results.results, "recall_at_10"),
            lambda user, item: lengths[user] - 1,
        ),
        (breakdowns.by_popularity(files.split, results.results), lambda user, item: counts[item]),
    ):
        covered = 0
        for record in records:
            ends = [int(end) for end in record["bucket"].split("-")]
            hits = [pair in listed for pair in targets if ends[0] <= size(*pair) <= ends[-1]]
            assert record["value"] == pytest.approx(sum(hits) / len(hits))
            covered += len(hits)
        assert len(records) > 1 and covered == len(targets)


def test_o4_the_report_does_not_grow_with_the_dates(tmp_path):
    def size():
        results = run_without(TO_MLFLOW, shop.path, date(4))
        return results.job.ledger, results.outputs("summarise")[0].path(
            "report.html"
        ).stat().st_size

    shop = Shop(tmp_path, models=[POP], top="")
    run_without(TO_MLFLOW, shop.path, date(3))
    ledger, at_two = size()
    first = next(fact for fact in ledger.facts() if fact.kind == "round")
    ledger.append(
        [
            first.model_copy(
                update={"as_of": first.as_of - timedelta(days), "at": first.at - timedelta(days)}
            )
            for days in range(1, 79)
        ]
    )
    assert len(ledger.state().dates) == 80
    assert at_two != size()[1] < 1.1 * at_two
