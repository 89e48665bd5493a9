"""Opens all that a run prints, under `seqbench ui`, and finds there what the ledger has."""

import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect
from typer.testing import CliRunner

from pipeline.cli import app
from pipeline.publishing.tracking import links
from tests.shop import BROKEN, GOOD, Shop, date
from tests.stack.browser import browsing, visit
from tests.stack.services import LOOPBACK, family, free_ports, kill_family, listening_hosts

pytestmark = [pytest.mark.stack, pytest.mark.usefixtures("mlflow_client")]

HOSTILE = "<img src=x> *a* | [b](c) @d :smile:"
SMALLEST_TEXT = """Math.min(...[...document.querySelectorAll("svg text")]
    .filter(one => one.getBoundingClientRect().width)
    .map(one => parseFloat(getComputedStyle(one).fontSize) * Math.hypot(
        one.getScreenCTM().a, one.getScreenCTM().b)))"""


def test_each_printed_link_and_the_report_show_the_winner_the_champion_and_the_failed_gate(
    tmp_path, monkeypatch
):
    [port], other = free_ports(1), f'name = "item-knn"\nlabel = "{HOSTILE}"'
    monkeypatch.setattr(links, "PORT", port)
    top = f'gate = {{}}\nseeds = [0, 1]\ndescription = "{HOSTILE}"'
    shop = Shop(tmp_path, models=[GOOD, other], top=top)
    shop.run(2)
    shop.edit(BROKEN, other)
    printed = CliRunner().invoke(app, ["run", str(shop.path), "--as-of", date(3)]).stdout
    leaderboard, over_dates, parent = re.findall(r"http://\S+", printed)
    status = shop.status()
    figures, [cause] = list(status.figures.values())[-1], list(status.verdicts.values())[-1].causes
    assert list(figures.test) == [HOSTILE, "live"] and status.champion.model == "live"
    best = f"{figures.test[HOSTILE]:.4f} ±{figures.margins[HOSTILE]:.4f}"
    words = [status.champion.sentence, cause, f"that of {HOSTILE}, {best}"]
    assert all(one in printed for one in words)

    def expect_the_words(place):
        for one in words:
            expect(place).to_contain_text(one)
        assert not place.locator("img[src=x]").count()

    command = re.search(r"Browse: +seqbench (.*)", printed)[1].split()
    command = [sys.executable, "-m", "pipeline", *command, "--port", str(port), "--no-browser"]
    server = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    try:
        assert server.stdout.readline().strip() == leaderboard
        assert listening_hosts(server) == {LOOPBACK}
        with browsing() as page:
            visit(page, leaderboard)
            first, second = (
                page.locator(f".ag-center-cols-container [row-index='{n}']") for n in "01"
            )
            expect(first.get_by_text(best)).to_be_in_viewport()
            expect(second).to_contain_text("failed the gate")
            expect(page.get_by_text("2 matching runs")).to_be_visible()
            expect_the_words(page.locator("body"))
            page.get_by_role("link", name="live", exact=True).click()
            with page.expect_popup() as tab:
                page.get_by_role("link", name="seed 1").click()
            expect(tab.value.get_by_role("heading", name="seed 1 / " + date(3))).to_be_visible()

            visit(page, over_dates)
            expect(page.locator(".scatterlayer .point")).to_have_count(4)
            expect(page.locator(".xtick").first).to_contain_text("Jan")

            visit(page, parent)
            expect(page.get_by_text("Failed", exact=True)).to_be_visible()
            expect_the_words(page.locator("body"))
            visit(page, parent.replace("?", "/artifacts/report.html?"))
            expect_the_words(page.frame_locator("iframe").locator(".verdict"))

            page.set_viewport_size({"width": 390, "height": 800})
            visit(page, Path(re.search(r"Report: +(.*)", printed)[1]).as_uri())
            expect_the_words(page.locator(".verdict"))
            assert page.evaluate("document.documentElement.scrollWidth") <= 390
            assert page.evaluate(SMALLEST_TEXT) >= 10
        members = family(server)
        server.send_signal(signal.SIGINT)
        assert server.wait(60) == 0 and not any(one.is_running() for one in members[:2])
    finally:
        kill_family(server)
