"""report.html: one page that needs no network and runs no script."""

from pathlib import Path

TEMPLATE = Path(__file__).with_name("report.html.jinja")
FILE = "report.html"
