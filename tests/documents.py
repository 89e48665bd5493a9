"""The files that the docs show, so that tests run what readers copy."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def write_files_of(page, folder):
    """Writes each code block whose first line is a comment with a file's name."""
    text = (DOCS / page).read_text(encoding="utf-8")
    blocks = re.findall(r"```\w+\n(# ([\w-]+\.\w+)\n.*?)```", text, re.DOTALL)
    for content, name in blocks:
        (folder / name).write_text(content, encoding="utf-8")
    return {name: content for content, name in blocks}
