import re
import shlex
from html.parser import HTMLParser

import polars as pl
import pytest

from pipeline.data.split_files import SplitFiles
from pipeline.publishing.report import breakdowns
from pipeline.publishing.report.examples import examples
from tests.examples import walks, write_benchmark
from tests.shop import date, earlier_copies, events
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
        self.attributes |= {name for name, value in attrs if not (value or "").startswith("#")}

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
    assert {"0.3", "0.9"} <= {
        v for tag, text in page.texts if tag == "text" for v in text.split("; ")
    }
    bold = next(text for tag, text in page.texts if tag == "b" and text)
    assert bold == results.verdicts[0].champion.model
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


def test_the_examples_are_the_users_own_and_name_none_unless_asked(tmp_path):
    def page(top):
        path = with_genres(tmp_path, models=[MARKOV, POP], top=top)
        return (results := run_without(TO_MLFLOW, path)), results.report.read_text()

    (results, plain), (_, named) = page(""), page("report_user_ids = true")
    assert not re.search(r"\bu\d+\b", plain) and len(re.findall(r"User u\d+", named)) == 3
    files, lists = SplitFiles(results.results[0].sources["split"]), results.lists().collect()
    for one in examples(files, results.results):
        *history, target = (f"Item {item[1:]}" for user, item, _ in walks() if user == one.user)
        assert (one.history, one.targets) == (history[-5:], [target])
        for model, listed in one.lists.items():
            top = [f"Item {item[1:]}" for item in lists.filter(model=model, user=one.user)["item"]]
            assert listed == [(name, name == target) for name in top[:5]]


def test_32_models_and_80_dates_stay_under_2_mb(tmp_path):
    sweep = (
        f'{MARKOV}\nrerank = {{ name = "mmr", relevance_weight = {[n / 32 for n in range(31)]} }}'
    )
    path = with_genres(tmp_path, events(), models=[sweep, POP])
    ledger = run_without(TO_MLFLOW, path, date(4)).job.ledger
    ledger.append(earlier_copies(next(one for one in ledger.facts() if one.kind == "round"), 79))
    results = run_without(TO_MLFLOW, path, date(4))
    assert len(results.leaderboards[0].rows) == 32
    page = results.report.read_text()
    assert len(set(re.findall(r"<td>(20\d\d-\d\d-\d\d)</td>", page))) == 80
    assert len(page.encode()) < 2_000_000
