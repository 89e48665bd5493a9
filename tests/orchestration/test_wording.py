from pipeline.definition.benchmark import load_benchmark
from pipeline.ledger.state import Verdict
from pipeline.orchestration import wording
from pipeline.publishing.bulletin import Bulletin
from tests.examples import write_benchmark

LINKS = {"url": "http://host/report", "runs_url": "http://host/board"}


def told(protocol, state, *causes):
    verdict = Verdict(state=state, causes=list(causes))
    return Bulletin(dataset="shop", protocol=protocol, as_of=None, verdict=verdict, champion=None)


def test_a_note_opens_with_the_report_and_the_gravest_cause():
    failures = {f"train {number}": "no <memory>" for number in range(20)}
    bulletins = [told("a", "passed"), told("b", "failed", "x: worse")]
    assert wording.note(failures, {}, bulletins, LINKS)[:3] == [
        "[Report](http://host/report) - Failed: train 0, train 1, and 18 more: no &#60;memory&#62;",
        "shop / b: Verdict: failed. x: worse",
        "shop / a: There is no champion.",
    ]


def test_a_dag_without_a_description_names_its_models_data_gate_and_file(tmp_path):
    path = write_benchmark(
        tmp_path, models=['name = "pop"\nlabel = "*top*"'], top="gate.margin = 0.1"
    )
    page = wording.about(load_benchmark(path), has_gate=True)
    assert page.startswith("Compares &#42;top&#42; on shop.")
    assert all(
        part in page for part in ("shop (events.csv)", "over 10%", "fails the run", "shop.toml")
    )
