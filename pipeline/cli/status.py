"""`seqbench status`."""

from pipeline.cli._options import BenchmarkName


def command(benchmark: BenchmarkName) -> None:
    """Show each date's verdict, the champion, and why it holds the alias."""
    from pipeline.api.champions import status
    from pipeline.cli._champions import show_champion
    from pipeline.publishing.bulletin import blame, recent_lines
    from pipeline.store.names import heading, short_date

    splits = status(benchmark)
    if not splits:
        print(f"{benchmark} has not run yet.")
    for place, split in splits.items():
        print(" / ".join(place))
        dates = {date: short_date(date) if date else "no date" for date in split.verdicts}
        for date, verdict in split.verdicts.items():
            figures, line = split.figures[date], dates[date].ljust(max(map(len, dates.values())))
            line += f"  {verdict.state:9}"
            for model, value in list(figures.test.items())[:1]:
                line += f"  best test {heading(figures.metric)}: {model}, {value:.4f}"
            if figures.other_rules:
                line += f"  (under other rules: {figures.other_rules})"
            causes = filter(None, [blame(verdict), *verdict.causes])
            print(f"  {line.rstrip()}", *(f"      {cause}" for cause in causes), sep="\n")
        for line in recent_lines(split.recent):
            print(line)
        show_champion(split.champion)
        if not split.is_announced:
            print("MLflow's alias may not have followed yet. The end of the next run moves it.")
        print()
