"""The counting models against plain Python, on worked examples and on random logs."""

import math
import random
import statistics
from collections import Counter, defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest
import torch

from pipeline.data.split import NO_GAP, Log, Task, offsets_of
from pipeline.definition import plugins
from pipeline.models import _sparse, tifu_knn
from pipeline.models._recency import popularity_half_life
from pipeline.training.events import Events
from pipeline.training.loop import build
from tests.splits import DEVICE

DAY = 86_400
ITEMS = 12
NEW = ["recent-pop", "repeat", "transitions", "tifu-knn", "session-knn"]
SPARSE = [*NEW, "markov", "item-knn"]


class Event(NamedTuple):
    item: int
    day: float | None = None
    starts: bool | None = None
    target: bool = True


def untimed(*sequences):
    return [[Event(item) for item in one] for one in sequences]


def timed(*sequences):
    return [[Event(*event) for event in one] for one in sequences]


def gaps_of(own):
    return [
        NO_GAP if not at or None in (one.day, own[at - 1].day) else one.day - own[at - 1].day
        for at, one in enumerate(own)
    ]


def on_device(users, task):
    flat = [event for own in users for event in own]
    gaps = np.array([gap for own in users for gap in gaps_of(own)], np.float32)
    log = Log(
        np.array([event.item for event in flat], np.int32),
        np.where(gaps == NO_GAP, gaps, gaps * DAY),
        offsets_of(np.array([len(own) for own in users])),
    )
    if any(event.day is not None for event in flat):
        log = replace(log, times=np.array([int((e.day or 0) * DAY) * 10**9 for e in flat]))
    if any(event.starts is not None for event in flat):
        log = replace(log, session_starts=np.array([bool(event.starts) for event in flat]))
    if not all(event.target for event in flat):
        log = replace(log, is_target=np.array([event.target for event in flat]))
    return Events(log, task, DEVICE)


def fitted(name, users, task=None, **settings):
    kind, task = plugins.load("model", name), task or Task(len(users), ITEMS, hide_seen=False)
    model = kind(kind.Settings(**settings), task).to(DEVICE)
    model.fit(on_device(users, task))
    return build(kind, model.settings, task, model.state_dict(), DEVICE)


def scores(model, histories):
    events = on_device(histories, model.task)
    rows = torch.arange(len(histories), device=DEVICE)
    return model.score(events.history(rows, events.offsets[1:])).cpu().numpy()


# The plain versions. Each gives {item: score}.


def counts_of(users):
    return Counter(event.item for own in users for event in own if event.target)


def plain_shares(users, half_life):
    targets, counts = [event for own in users for event in own if event.target], Counter()
    for event in targets:
        counts[event.item] += 2 ** ((event.day or 0) / half_life)
    return Counter({item: count / counts.total() for item, count in counts.items()})


def plain_half_life(users):
    end = max(event.day or 0 for own in users for event in own)
    aged = sorted((end - (e.day or 0), e.item) for own in users for e in own if e.target)
    cut = min(aged[len(aged) // 20][0], 14)
    latest = Counter(item for age, item in aged if age <= cut)
    earlier = [(age, item) for age, item in aged if age > cut]

    def cosine(half_life):
        counts = Counter()
        for age, item in earlier:
            counts[item] += 0.5 ** ((age - earlier[0][0]) / half_life)
        dot = sum(counts[item] * count for item, count in latest.items())
        return round(dot / math.hypot(*counts.values()) / math.hypot(*latest.values()), 6)

    options = [math.inf, *(aged[-1][0] / 2**n for n in range(12))]
    return max(options, key=cosine) if earlier else math.inf


def plain_recent_pop(users, history, s, task):
    end = max(event.day or 0 for own in users for event in own)
    back = [[event._replace(day=(event.day or 0) - end) for event in own] for own in users]
    return plain_shares(back, getattr(s, "half_life_days", None) or plain_half_life(users))


def popular_now(users):
    return plain_recent_pop(users, None, None, None)


def plain_repeat(users, history, s, task):
    distances, came_back = [], {True: [], False: []}
    for own in users:
        for at, event in enumerate(own):
            later = [n for n, e in enumerate(own[at + 1 :], 1) if e.target and e.item == event.item]
            distances += later[:1]
            came_back[event.target].append(bool(later))
    rates = {kind: statistics.mean(some or [0]) for kind, some in came_back.items()}
    half_life = s.half_life or statistics.median_low(distances)
    found = Counter({i: v * s.popularity * half_life for i, v in popular_now(users).items()})
    age = 0
    for event, gap in list(zip(history, gaps_of(history), strict=True))[::-1][: s.window]:
        found[event.item] += rates[event.target] / max(rates.values()) / (1 + age)
        age += gap / s.half_life_days if s.half_life_days and gap != NO_GAP else 1 / half_life
    return found


def followers(users, reach, power):
    table = defaultdict(Counter)
    for own in users:
        for at, event in enumerate(own):
            for distance, later in enumerate(own[at + 1 : at + 1 + reach], 1):
                if later.target:
                    table[event.item][later.item] += distance**-power
    return table


def summed_over(history, table, s, slower=1):
    found = Counter()
    for back, event in enumerate(history[::-1][: s.window]):
        best = sorted(table[event.item].items(), key=lambda pair: (-pair[1], pair[0]))
        for item, value in best[: s.neighbours]:
            found[item] += value * s.fade ** (back / slower)
    return found


def plain_transitions(users, history, s, task):
    table, counts = followers(users, s.reach, s.distance_power), counts_of(users)
    now, total = popular_now(users), counts.total()
    for row in table.values():
        for item, count in row.items():
            rising = (now[item] * total + 1) / (counts[item] + 1)
            popular = (counts[item] + 1) / (total / ITEMS + 1)
            scaled = count * rising**s.trend / popular**s.popularity_discount
            row[item] = math.log(1 + scaled / s.smoothing)
    return summed_over(history, table, s, task.targets_per_query)


def plain_markov(users, history, s, task):
    table = followers(users, s.reach, 1)
    for source, row in table.items():
        table[source] = {item: count / max(row.total(), 1) for item, count in row.items()}
    return summed_over(history, table, s)


def plain_item_knn(users, history, s, task):
    had, wanted = defaultdict(set), defaultdict(set)
    for user, own in enumerate(users):
        for event in own:
            had[event.item].add(user)
            if event.target:
                wanted[event.item].add(user)
    table = defaultdict(dict)
    for one, these in had.items():
        for other, those in wanted.items():
            table[one][other] = len(these & those) / (
                math.sqrt(len(these) * len(those)) + s.shrinkage
            )
    return summed_over(history, table, s)


def frequencies(own, s, only_targets=False):
    baskets = []
    for event, gap in list(zip(own, gaps_of(own), strict=True))[-s.window :]:
        if not baskets or (event.starts is not False if gap == NO_GAP else gap > 0):
            baskets.append([])
        baskets[-1].append(event)
    count, vector = min(s.groups, len(baskets)), Counter()
    groups = [back * count // len(baskets) for back in range(len(baskets))]
    for back, (basket, group) in enumerate(zip(baskets[::-1], groups, strict=True)):
        weight = s.fade**back * s.group_fade**group / groups.count(group) / count
        for event in basket:
            vector[event.item] += weight * (event.target or not only_targets)
    return vector


def plain_tifu_knn(users, history, s, task):
    users = sorted(users, key=len)
    query, vectors = frequencies(history, s), [frequencies(own, s) for own in users]
    dots = Counter()
    for item, weight in query.items():
        having = [user for user, vector in enumerate(vectors) if item in vector]
        for user in sorted(having, key=lambda user: -vectors[user][item])[: s.sample]:
            dots[user] += weight * vectors[user][item]
    nearest = sorted(dots, key=lambda u: (math.hypot(*vectors[u].values()) ** 2 - 2 * dots[u], u))
    found = Counter({i: v * s.own_weight for i, v in frequencies(history, s, True).items()})
    for user in (nearest := nearest[: s.neighbours]):
        for item, value in frequencies(users[user], s, True).items():
            found[item] += (1 - s.own_weight) * value / len(nearest)
    return found


def plain_session_knn(users, history, s, task):
    sessions = []
    for own in users:
        for at, event in enumerate(own):
            if not at or event.starts:
                sessions.append([])
            sessions[-1].append(event)
    ends = [session[-1].day or 0 for session in sessions]
    places = [{event.item: at for at, event in enumerate(one)} for one in sessions]
    query, shared = {}, defaultdict(list)
    for back, event in enumerate(history[::-1][: s.window]):
        query.setdefault(event.item, s.fade ** (back / task.targets_per_query))
    for item in query:
        having = [number for number, held in enumerate(places) if item in held]
        for number in sorted(having, key=lambda n: (ends[n], n))[-s.sample :]:
            shared[number].append(item)
    half_life, found = s.half_life_days or 4 * plain_half_life(users), Counter()
    similarity = {
        n: sum(map(query.get, items))
        / math.sqrt(len(places[n]))
        / (1 + (max(ends) - ends[n]) / half_life)
        for n, items in shared.items()
    }
    for n in sorted(similarity, key=lambda n: (-similarity[n], n))[: s.neighbours]:
        anchor = max(places[n][item] for item in shared[n])
        for item, at in {e.item: at for at, e in enumerate(sessions[n]) if e.target}.items():
            if abs(at - anchor) <= s.reach:
                found[item] += similarity[n] * s.distance_fade ** abs(at - anchor)
    return found


def random_users(rng, count, times, sessions, kinds):
    users = []
    for _ in range(count):
        day, own = rng.randrange(400) / 4, []
        for _ in range(rng.choice([0, 2, 5, 9, 14])):
            day += rng.choice([0, 0, 0.25, 1, 6])
            item = int(rng.triangular(0, ITEMS - 1, min(day / 10, ITEMS - 1)))  # Tastes drift.
            starts = rng.random() < 0.3 if sessions else None
            own.append(Event(item, day if times else None, starts, rng.random() < 0.6 or not kinds))
        users.append(own)
    return users


NARROW = {
    "recent-pop": {"half_life_days": 9},
    "repeat": {"window": 6, "half_life": 2.5, "half_life_days": 3, "popularity": 0.4},
    "transitions": {"neighbours": 4, "window": 3, "reach": 3, "smoothing": 0.3, "trend": 0.9},
    "markov": {"neighbours": 4, "window": 3, "reach": 2},
    "item-knn": {"neighbours": 4, "window": 3, "shrinkage": 2},
    "tifu-knn": {"neighbours": 3, "sample": 9, "window": 10, "groups": 3, "fade": 0.83},
    "session-knn": {"neighbours": 5, "sample": 7, "window": 4, "reach": 2, "half_life_days": 9},
}


@pytest.mark.parametrize("name", SPARSE)
@pytest.mark.parametrize("narrow", [False, True])
@pytest.mark.parametrize("columns", range(8))
def test_it_equals_a_plain_version_on_a_random_log(name, narrow, columns, monkeypatch):
    if narrow:
        monkeypatch.setattr(_sparse, "_WORK_AT_ONCE", 40)
        monkeypatch.setattr(tifu_knn, "_USERS_AT_ONCE", 7)
    rng, has = random.Random(columns), [columns & bit for bit in (1, 2, 4)]
    users, histories = random_users(rng, 30, *has), random_users(rng, 8, *has)
    histories.append([event._replace(day=None) for event in max(histories, key=len)])
    task = Task(len(users), ITEMS, hide_seen=False, targets_per_query=2.5)
    model = fitted(name, users, task, **(NARROW[name] if narrow else {}))
    plain = globals()[f"plain_{name.replace('-', '_')}"]
    expected = [plain(users, history, model.settings, task) for history in histories]
    expected = [[row[item] for item in range(ITEMS)] for row in expected]
    np.testing.assert_allclose(scores(model, histories), expected, rtol=1e-4, atol=1e-7)


def check(name, users, history, expected, **settings):
    found = scores(fitted(name, users, **settings), [history])[0]
    np.testing.assert_allclose(found, [expected.get(i, 0) for i in range(ITEMS)], 1e-5, 1e-7)


def test_recent_pop_on_a_worked_example():
    users = timed([(0, 0), (0, 0), (0, 2)], [(1, 4), (2, 2)])
    check("recent-pop", users, users[0], {0: 0.4, 1: 0.4, 2: 0.2}, half_life_days=2)


def test_repeat_on_a_worked_example():
    """The one repeat is at a distance of 2, so the history weighs 1/2, 2/3 and 1."""
    users, (history,) = untimed([0, 1, 0], [2]), untimed([3, 1, 3])
    check("repeat", users, history, {0: 1, 1: 2 / 3 + 0.5, 2: 0.5, 3: 1.5}, popularity=1)


def test_transitions_on_a_worked_example():
    """0 is followed by 1 twice, and by 2 at a distance of 2; 1 by 2 once."""
    users, plain = untimed([0, 1, 2], [0, 1]), {"popularity_discount": 0, "smoothing": 1}
    expected = {1: math.log(3) / 2, 2: math.log(1.5) / 2 + math.log(2)}
    check("transitions", users, users[1], expected, fade=0.5, distance_power=1, **plain)


def test_tifu_knn_on_a_worked_example():
    """The vectors are (1/4, 3/4, 0), (0, 0, 1) and (1, 0, 0); the query's is (1/2, 1/2, 0)."""
    users = timed([(0, 0), (1, 0), (1, 1)], [(2, 0)], [(0, 0)])
    settings = {"neighbours": 1, "fade": 1, "group_fade": 0.5, "own_weight": 0.5}
    (history,) = timed([(0, 0), (0, 0), (1, 5)])
    check("tifu-knn", users, history, {0: 3 / 8, 1: 5 / 8}, **settings)


def test_session_knn_on_a_worked_example():
    """The first session shares 0 and 1 with the query, and the second only 0, which weighs 1/2."""
    users, (history,) = untimed([0, 1, 2, 3], [4, 5, 6, 0], [7]), untimed([0, 1])
    first, second = np.array([0.5, 1, 0.5, 0.25]) * 1.5 / 2, np.array([1, 2, 4, 8]) / 8 * 0.5 / 2
    expected = dict(enumerate([first[0] + second[3], *first[1:], *second[:3]]))
    check("session-knn", users, history, expected, fade=0.5, distance_fade=0.5)


def test_popularity_is_forgotten_as_fast_as_it_changes():
    rng, task = random.Random(0), Task(1, ITEMS)

    def half_life(item_on):
        own = [Event(item_on(hour // 24), hour / 24) for hour in range(24 * 100)]
        return popularity_half_life(on_device([own], task))

    assert half_life(lambda day: day // 10 + rng.randrange(2)) < 5
    assert half_life(lambda day: rng.randrange(ITEMS)) > 20


@pytest.mark.parametrize("name", NEW)
def test_a_late_burst_counts_for_no_more_if_queries_lie_all_over_the_span(name):
    users = timed(*[[(1, day)] for day in range(60)], *[[(2, day)] for day in range(90, 100)])
    for after_end, best in [(True, 2), (False, 1)]:
        task = Task(len(users), ITEMS, asks_after_end=after_end)
        [row] = scores(fitted(name, users, task), untimed([]))
        assert row.argmax() == best


@pytest.mark.parametrize("name", SPARSE)
def test_where_nothing_else_tells_it_lists_the_popular_items(name):
    users = untimed([1], [2], [2], [3], [3], [3])
    for row in scores(fitted(name, users), untimed([], [9])):
        assert [item for item in np.argsort(-row) if item != 9][:3] == [3, 2, 1]


@pytest.mark.parametrize("name", NEW)
def test_items_long_gone_keep_the_order_of_their_counts(name):
    users = timed(*[[(item, 0)] for item in (1, 2, 2)], *[[(3, 9000 + n / 8)] for n in range(40)])
    model = fitted(name, users, **({"half_life_days": 0.01} if name == "recent-pop" else {}))
    assert np.argsort(-scores(model, [[]])[0])[:3].tolist() == [3, 2, 1]


@pytest.mark.parametrize("name", SPARSE)
def test_it_can_be_fitted_on_no_target(name):
    users = [[Event(1, 0, True, False), Event(2, 1, True, False)]]
    assert np.isfinite(scores(fitted(name, users), untimed([1, 2]))).all()


@pytest.mark.parametrize("name", SPARSE)
def test_its_size_follows_the_events(name):
    users = untimed(*[range(first, first + 5) for first in range(0, 200_000, 100)])
    model = fitted(name, users, Task(len(users), 200_000))
    assert sum(one.nbytes for one in model.state_dict().values()) < 16 * 200_000 + 40 * 10_000


@pytest.mark.parametrize("name", ["markov", "item-knn"])
def test_it_loads_the_dense_weights_of_earlier_versions(name):
    kind, task = plugins.load("model", name), Task(1, 3)
    saved = {
        "neighbours": torch.tensor([[2, 1], [0, 2], [0, 1], [0, 0]], dtype=torch.int32),
        "weights": torch.tensor([[0.75, 0.25], [1, 0], [0, 0], [0, 0]]),
        "popularity": torch.tensor([1e-9, 0, 0]),
    }
    model = build(kind, kind.Settings(neighbours=2, fade=0.5), task, saved, DEVICE)
    found = scores(model, untimed([0, 1], [2]))
    np.testing.assert_allclose(found, [[1, 0.125, 0.375], [1e-9, 0, 0]])
