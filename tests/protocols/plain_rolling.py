"""`rolling` and `pop` in plain Python, from their description. Rows are (user, item, time, ...)."""

import math
from collections import Counter, defaultdict
from statistics import fmean


def window(rows, begin, end, is_target=lambda row: True):
    """For each user who is asked: the history, and the set of targets."""
    targets, histories = defaultdict(set), defaultdict(list)
    for row in sorted(rows, key=lambda row: row[2]):
        if row[2] < begin:
            histories[row[0]].append(row)
        elif row[2] < end and is_target(row):
            targets[row[0]].add(row[1])
    return {user: (histories[user], wanted) for user, wanted in targets.items()}


def pop_figures(rows, begin, length, span=math.inf, hides=False, is_target=lambda row: True):
    """Of the window from `begin`. Of equally popular items, the earlier in the file comes first."""
    fitted = [row for row in rows if begin - span <= row[2] < begin]
    catalogue = dict.fromkeys(row[1] for row in fitted)
    counts, since = Counter(row[1] for row in fitted if is_target(row)), begin - length
    while not any(row[2] >= since for row in fitted):
        since -= length
    recent = Counter(row[1] for row in fitted if is_target(row) and row[2] >= since)
    popular = sorted(catalogue, key=lambda item: -counts[item])
    popular_now = sorted(popular, key=lambda item: -recent[item])

    figures = defaultdict(list)
    for history, targets in window(rows, begin, begin + length, is_target).values():
        seen = {row[1] for row in history if hides and is_target(row)}
        is_known = any(row[1] in catalogue for row in history)
        top = [item for item in (popular if is_known else popular_now) if item not in seen][:10]
        hits = [place for place, item in enumerate(top, 1) if item in targets]
        best = range(1, min(len(targets), 10) + 1)
        gained, ideal = (sum(1 / math.log2(at + 1) for at in places) for places in (hits, best))
        figures["ndcg_at_10"].append(gained / ideal)
        figures["recall_at_10"].append(len(hits) / len(targets))
        figures["mrr_at_10"].append(1 / hits[0] if hits else 0)
    return {name: fmean(values) for name, values in figures.items()}
