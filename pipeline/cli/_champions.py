"""Shows who holds the alias."""

from pipeline.publishing.bulletin import NO_CHAMPION, Holder


def show_champion(champion: Holder | None) -> None:
    print(f"{champion.sentence}\nChampion: {champion.uri}" if champion else NO_CHAMPION)
