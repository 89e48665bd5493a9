import numpy as np
import pytest
from scipy.stats import ttest_rel

from pipeline.publishing.paper.contests import Criterion
from pipeline.publishing.paper.layout import caption
from pipeline.publishing.paper.markdown import markdown_tables
from pipeline.publishing.paper.sweeps import sweep_chart
from tests.publishing.paper.made_up import GINI, entry, findings, table_of


@pytest.mark.parametrize(
    ("values", "places"),
    [
        ({"a": 0.1, "b": 0.3, "ours": 0.2}, {"b": 1, "ours": 2}),
        ({"a": 0.30004, "b": 0.29996, "c": 0.2, "ours": 0.1}, {"a": 1, "b": 1, "c": 2}),
        ({"a": 0.20004, "b": 0.2, "ours": 0.20006}, {"ours": 1, "a": 2, "b": 2}),
        ({"a": 0.0, "ours": 0.0}, {}),
    ],
)
def test_places_follow_the_printed_figures(values, places):
    assert table_of(findings(values)).contests[0].places == places


def test_where_lower_is_better_the_lowest_is_best_and_a_fall_is_a_gain():
    metrics = ["gini_at_10", "train_seconds", "epochs"]
    criteria = [GINI, *map(Criterion.of_cost, metrics[1:])]
    table = table_of(findings({"a": 0.9, "b": 0.8, "ours": 0.6}, metrics), criteria=criteria)
    text = markdown_tables([table])
    assert "| b | <ins>0.8000</ins> | <ins>0.8</ins> | 1 |" in text
    assert "| ours | **0.6000** | **0.6** | 1 |\n| Gain | +25.0% |  |  |" in text
    assert "Not tested, for lack of a figure for each user: Gini@10." in text


def test_only_a_gain_that_a_paired_test_finds_is_marked():
    rng = np.random.default_rng(0)
    other, noise = rng.random(400), rng.normal(0, 0.1, 400)
    for lead, marked in [(0.02, True), (0.005, False), (-0.02, False)]:
        ours = other + noise - noise.mean() + lead
        table = table_of(findings({"other": other, "ours": ours}))
        gain = table.contests[0].gain
        assert gain.p_value == pytest.approx(ttest_rel(ours, other).pvalue)
        assert gain.share == pytest.approx(lead / other.mean())
        assert (r"%\* |" in markdown_tables([table])) == marked
    # The same lead, from seeds that disagree.
    seeds = other + noise - noise.mean() + np.array([[0.1], [-0.06], [0.02]])
    assert not table_of(findings({"other": other, "ours": seeds})).contests[0].gain.is_significant


def test_its_own_variants_are_no_others_unless_there_is_nothing_else():
    own = [entry(label, "mine.py:Mine") for label in ("ours", "without", "ours:dim=8")]
    values = {"ours": 0.2, "without": 0.3, "ours:dim=8": 0.25, "pop": 0.1}
    table = table_of(findings(values, entries=[*own, entry("pop")]))
    assert list(table.roles) == ["pop", "ours", "without", "ours:dim=8"]
    assert table.contests[0].gain.over == "pop"
    assert table.contests[0].places == {"ours": 1, "pop": 2}
    assert "below the gain, are not ranked" in caption(table)

    del values["pop"]
    assert table_of(findings(values, entries=own)).contests[0].gain.over == "without"
    built_in = [entry("narm", "narm"), entry("ours", "narm", dim=8), entry("pop")]
    assert table_of(findings({}, entries=built_in)).labels("other") == ["narm", "pop"]


def test_a_gap_differs_from_an_entry_that_is_not_for_the_dataset():
    first = findings({"a": 0.0, "b": 0.0, "ours": 0.2})
    table = table_of(first, findings({"a": 0.1}, dataset="other", gaps=["ours"]))
    text = markdown_tables([table])
    assert "| b | <ins>0.0000</ins> | n/a |" in text
    assert "| ours | **0.2000** | missing |\n| Gain | n/a | missing |" in text


def test_sampled_figures_are_named_wherever_they_stand():
    sweep = entry("ours", dim=[8, 16]).swept()
    values = {one.label: 0.1 for one in sweep}
    table = table_of(findings(values, entries=sweep, candidates={"sampled": 100}))
    assert "among sampled negatives, not over the whole" in caption(table)
    assert "shop (sampled) NDCG@10" in markdown_tables([table])
    assert "shop (sampled)" in str(sweep_chart(sweep, table.contests))


def test_a_sweeps_plot_has_each_figure_in_order_and_a_break_at_a_gap():
    sweep = entry("m", loss=["bce", "bpr"], dim=[128, 8, 32]).swept()
    values = {one.label: one.settings["dim"] / 1000 for one in sweep[1:]}
    table = table_of(findings(values, entries=sweep, gaps=[sweep[0].label]))
    chart = sweep_chart(sweep, table.contests)
    (plot,) = chart["vconcat"][0]["hconcat"]
    assert plot["layer"][0]["encoding"]["x"]["scale"]["domain"] == ["8", "32", "128"]
    (records,) = chart["datasets"].values()
    bce = {one["x"]: one["mean"] for one in records if one["line"] == "loss = bce"}
    assert bce == {"128": None, "8": 0.008, "32": 0.032}
