import numpy as np
import pytest
from scipy import stats

from pipeline.evaluation.statistics import LEVEL, Sample, against_first, holm

ROUNDS = 1000


def contest(rng, gaps, seeds=1, seed_luck=0.0, users=150):
    """Hit rates of models that suit each user differently, so a user's queries hit together."""
    owners = np.repeat(np.arange(users), rng.integers(1, 20, users))
    ease = rng.uniform(0.25, 0.55, users)
    samples = []
    for gap in gaps:
        chances = (ease + gap + rng.uniform(-0.2, 0.2, users))[owners]
        hits = rng.random((seeds, len(owners))) < chances + rng.normal(0, seed_luck, (seeds, 1))
        samples.append(Sample.of(owners, hits.astype(float)))
    return samples


def differences(samples):
    ranked = sorted(samples, key=lambda sample: -sample.mean)
    return [p < LEVEL for p in against_first(ranked)]


@pytest.mark.parametrize(("models", "seeds", "luck"), [(2, 1, 0), (8, 1, 0), (4, 3, 0.06)])
def test_equal_models_are_called_different_about_one_time_in_twenty_at_most(models, seeds, luck):
    rng = np.random.default_rng(0)
    alarms = [any(differences(contest(rng, [0] * models, seeds, luck))) for _ in range(ROUNDS)]
    assert 0.01 < np.mean(alarms) < 0.065


def test_a_planted_gap_is_found():
    rng = np.random.default_rng(1)
    found = [all(differences(contest(rng, [0.12, 0, 0, 0]))) for _ in range(200)]
    assert np.mean(found) > 0.9


def test_intervals_hold_the_true_mean_nineteen_times_in_twenty():
    rng = np.random.default_rng(2)
    samples = [contest(rng, [0])[0] for _ in range(ROUNDS)]
    assert 0.93 < np.mean([abs(one.mean - 0.4) < one.margin for one in samples]) < 0.97


def test_with_one_query_a_user_it_is_the_paired_t_test():
    ours, theirs = np.random.default_rng(3).random((2, 1, 30))
    difference = Sample.of(np.arange(30), ours).minus(Sample.of(np.arange(30), theirs))
    expected = stats.ttest_rel(ours[0], theirs[0])
    assert difference.p_value == pytest.approx(expected.pvalue)
    assert difference.mean + difference.margin == pytest.approx(expected.confidence_interval().high)


def test_repeating_a_users_queries_adds_no_certainty():
    users, values = np.arange(30), np.random.default_rng(4).random((1, 30))
    repeated = Sample.of(users.repeat(10), values.repeat(10, axis=1))
    assert repeated.margin == pytest.approx(Sample.of(users, values).margin)


def test_users_on_one_side_only_count_as_independent():
    ours = Sample.of(np.array([1, 2]), np.array([[0.0, 1.0]]))
    theirs = Sample.of(np.array([2, 3]), np.array([[1.0, 0.0]]))
    assert ours.minus(theirs).pulls.tolist() == [-0.25, 0, 0.25]


def test_seeds_that_disagree_widen_the_interval():
    sample = Sample.of(np.arange(4), np.array([[0.2] * 4, [0.4] * 4]))
    assert (sample.mean, *sample.uncertainty()) == pytest.approx((0.3, 0.1, 1))


def test_nothing_is_concluded_from_identical_models_or_a_single_user():
    same = Sample.of(np.arange(3), np.array([[0.1, 0.5, 0.9]]))
    lone = Sample.of(np.zeros(3), np.ones((1, 3)))
    assert (same.minus(same).p_value, lone.p_value, lone.margin) == (1, 1, None)


def test_holm_by_hand():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert holm([0.7, 0.6]) == [1, 1]
    assert holm([]) == []
