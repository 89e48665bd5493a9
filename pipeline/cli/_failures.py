"""Ends a subcommand in which steps failed."""

from collections.abc import Mapping

import typer

from pipeline import progress


def exit_if_any(failures: Mapping[str, str]) -> None:
    for title, reason in failures.items():
        progress.say(f"error: {title}: {reason}", "red")
    if failures:
        raise typer.Exit(1)
