"""`rolling` on Online Retail, against a plain implementation."""

from datetime import UTC, datetime

import pytest

from pipeline.data.split_files import SplitFiles
from tests.examples import DAY, write_benchmark
from tests.protocols import plain_rolling as plain
from tests.protocols.rolled import asked, results_at
from tests.real.test_logs import rows_of

pytestmark = [pytest.mark.data, pytest.mark.usefixtures("mlflow_client")]
WEEK = 7 * DAY


def seconds(text):
    return int(datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp())


def test_pop_on_online_retail(tmp_path, raw_dir):
    rows = [
        (row["CustomerID"], row["StockCode"], seconds(row["InvoiceDate"]))
        for row in rows_of(raw_dir / "logs" / "online-retail")
        if row["CustomerID"] and row["InvoiceNo"][0] != "C" and int(row["Quantity"]) > 0
    ]
    path = write_benchmark(tmp_path, rows, protocol='name = "rolling"\nties = "source"', least=5)
    end = seconds("2011-12-05 03:00")
    (result,) = results_at(path, end)
    files = SplitFiles(result.sources["split"])
    for part, begin in {"test": end - WEEK, "validation": end - 2 * WEEK}.items():
        assert asked(files, part) == {
            user: ([row[1] for row in history], targets)
            for user, (history, targets) in plain.window(rows, begin, begin + WEEK).items()
        }
        figures = plain.pop_figures(rows, begin, WEEK)
        assert {name: result.metrics[part][name] for name in figures} == pytest.approx(figures)
