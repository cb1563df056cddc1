"""Scores, sets and quantiles, against brute force and worked examples."""

import math
from fractions import Fraction

import numpy as np
import pytest
from generators import camera, dialogue
from hypothesis import given, settings
from hypothesis import strategies as st
from peers import mapie_sets
from scipy import special, stats

from cr_ros.conformal import (
    Episodes,
    OfflineAdaptation,
    Rule,
    calibrate,
    evaluate,
    quantiles,
    selective,
)
from cr_ros.conformal.calibration import adapt
from cr_ros.conformal.learned import FEATURES
from cr_ros.conformal.rule import Replay
from cr_ros.conformal.selective import GRID, Tally, tally
from cr_ros.conformal.updaters import Aci, _integral_of_exp_square
from cr_ros.errors import UserError

sets = st.sampled_from(["refresh", "intersect"])
rules = st.one_of(
    st.builds(Rule, sets),
    st.builds(Rule, sets, st.tuples(*[st.floats(-2, 2)] * FEATURES)),
    st.builds(Rule, sets, st.none(), st.sampled_from(["accumulated", "posterior"])),
    st.builds(Rule.of_belief, st.sampled_from(["accumulated", "posterior"]), sets),
)


@st.composite
def episodes(draw):
    """One episode, on a coarse or a fine lattice of probabilities."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    steps, options = draw(st.integers(1, 7)), draw(st.integers(2, 10))
    votes = draw(st.sampled_from([1, 4, 1000]))
    probs = rng.multinomial(votes, rng.dirichlet([0.5] * options, size=steps)) / votes
    relevance, presence = rng.integers(votes + 1, size=(2, 1, steps)) / votes
    return Episodes(probs[None], [rng.integers(options)], relevance=relevance, presence=presence)


def scores_of(episode, rule):
    return rule.scores(next(episode.blocks()))[0][..., 0]


def play(scores, threshold, sure=None):
    """`sure` says at which steps a set of one may end the episode; by default at all."""
    for step, row in enumerate(scores, 1):
        kept = {k for k, score in enumerate(row) if score <= threshold}
        if (len(kept) <= 1 and (sure is None or sure[step - 1])) or step == len(scores):
            return step, kept
    raise AssertionError


def sure_steps(episode, rule):
    beliefs = rule.scores(next(episode.blocks()))[1][..., 0]
    return [max(belief) >= 0.95 for belief in beliefs] if rule.belief else None


@settings(max_examples=300)
@given(episodes(), rules)
def test_critical_threshold_and_sets_against_brute_force(episode, rule):
    scores, answer = scores_of(episode, rule), episode.answers[0]
    candidates = [-math.inf, *np.unique(scores), math.inf]
    misses = [-1]
    for index, threshold in enumerate(candidates):
        step, kept = play(scores, threshold, sure_steps(episode, rule))
        outcome = rule.predict(episode, threshold)
        assert (outcome.steps[0], set(np.flatnonzero(outcome.sets[0]))) == (step, kept)
        assert kept or not rule.belief
        if answer not in kept:
            misses.append(index)
    assert rule.critical(episode)[0] == max(candidates[misses[-1] + 1], 0)


@given(episodes())
def test_the_accumulated_score_against_its_formula(episode):
    totals = np.zeros(episode.probs.shape[2])
    scores = scores_of(episode, Rule(belief="accumulated"))
    for probs, relevance, found in zip(episode.probs[0], episode.relevance[0], scores, strict=True):
        totals += relevance * np.log(probs + 0.01)
        belief = special.softmax(totals)
        likeliest = np.isneginf(found)
        assert likeliest[belief.argmax()] and belief[likeliest].min() > belief.max() - 2e-9
        assert found[~likeliest] == pytest.approx(1 - belief[~likeliest], abs=1e-9)


@given(episodes(), st.floats(0.01, 0.99))
def test_the_default_score_against_its_formula_and_its_cutoff(episode, threshold):
    rule = Rule.of_belief("posterior")
    for belief, found in zip(episode.probs[0], scores_of(episode, rule), strict=True):
        others = belief < belief.max()
        assert np.isneginf(found[~others]).all()
        support = (1 - belief.max()) ** (7 / 8) * belief[others] ** (1 / 8)
        assert found[others] == pytest.approx(1 - support)
        clear = others & (abs(found - threshold) > 1e-9)
        cutoff = rule.cutoff(threshold, belief.max())
        assert np.array_equal(found[clear] <= threshold, belief[clear] >= cutoff)


def test_going_by_the_doubt_answers_more_at_the_same_coverage(rng):
    beliefs = rng.dirichlet([0.25] * 8, size=20_000)
    truths = (rng.random((len(beliefs), 1)) > beliefs.cumsum(axis=1)).sum(axis=1)
    world = Episodes(beliefs[:, None], truths)
    answered_rightly = []
    for rule in (Rule(belief="posterior"), Rule.of_belief("posterior")):
        sets = rule.predict(world, quantiles.marginal(rule.critical(world), 0.9)).sets
        covered = sets[np.arange(len(sets)), truths]
        assert covered.mean() == pytest.approx(0.9, abs=0.001)
        answered_rightly.append(np.mean(covered & (sets.sum(axis=1) == 1)))
    assert answered_rightly[1] > 1.5 * answered_rightly[0]


def test_the_default_adds_up_views_and_takes_a_dialogue_as_it_stands(rng):
    assert calibrate(camera(20, rng)).rule == Rule.of_belief("accumulated")
    assert calibrate(dialogue(20, rng)).rule == Rule.of_belief("posterior")
    steps = [[0.8, 0.2], [0.8, 0.2], [0.8, 0.2], [0.96, 0.04], [0.5, 0.5]]
    stops = [
        Rule(belief=b).predict(Episodes([steps]), 0.5).steps for b in ("accumulated", "posterior")
    ]
    assert stops == [3, 4]


def test_the_last_bit_of_a_probability_does_not_change_the_default_profile(rng):
    """Another processor's exp and log differ by as much."""
    exact = camera(300, rng)
    exact.ids = np.arange(300)
    nudged = exact[:]
    nudged.probs = np.nextafter(exact.probs, rng.integers(2, size=exact.probs.shape))
    assert calibrate(nudged).id == calibrate(exact).id


@given(episodes())
def test_the_paper_score_and_intersection(episode):
    scores = episode.relevance[0, :, None] * (1 - episode.probs[0])
    assert np.array_equal(scores_of(episode, Rule()), scores)
    refreshed, _ = Rule().history(episode, 0.4)
    intersected, _ = Rule("intersect").history(episode, 0.4)
    assert np.array_equal(intersected, np.logical_and.accumulate(refreshed, axis=1))


def test_the_worked_example():
    scores = np.array([[0.3, 0.4, 0.9], [0.8, 0.2, 0.7], [0.5, 0.6, 0.9]])
    assert [0 in play(scores, q)[1] for q in (0.35, 0.45, 0.65, 0.7)] == [True, False, False, True]
    replay = Replay(np.array([[0.4], [0.7], [np.inf]]), scores[:, :1], None, None)
    assert replay.critical() == [0.7]


@given(episodes(), rules)
def test_no_score_looks_ahead(episode, rule):
    whole = scores_of(episode, rule)
    for steps in range(1, episode.budget):
        assert np.array_equal(scores_of(episode.limited(steps), rule), whole[:steps])


@given(episodes(), rules, st.integers(0, 3), st.integers(0, 9), st.sampled_from([0, 7, math.nan]))
def test_padding_changes_nothing(episode, rule, steps, options, junk):
    _, length, count = episode.probs.shape
    pad = lambda x, *widths: np.pad(x, [(0, 0), *((0, w) for w in widths)], constant_values=junk)  # noqa: E731
    padded = Episodes(
        pad(episode.probs, steps, options),
        episode.answers,
        relevance=pad(episode.relevance, steps),
        presence=pad(episode.presence, steps),
        lengths=[length],
        option_counts=[count],
    )
    assert rule.critical(padded) == rule.critical(episode)
    assert rule.worst(padded) == rule.worst(episode)
    assert tally(padded, rule) == tally(episode, rule)
    for threshold in (*np.unique(scores_of(episode, rule)), math.inf):
        a, b = rule.predict(episode, threshold), rule.predict(padded, threshold)
        assert (a.steps, a.best_guess) == (b.steps, b.best_guess)
        assert np.array_equal(np.flatnonzero(a.sets), np.flatnonzero(b.sets))


def test_padding_does_not_change_the_fitted_weights(rng):
    plain = camera(200, rng)
    padded = Episodes(
        np.pad(plain.probs, [(0, 0), (0, 5), (0, 3)]),
        plain.answers,
        relevance=np.pad(plain.relevance, [(0, 0), (0, 5)]),
        presence=np.pad(plain.presence, [(0, 0), (0, 5)]),
        lengths=plain.lengths,
        option_counts=plain.option_counts,
        complete=True,
    )
    weights = [calibrate(data, score="learned").rule.weights for data in (padded, plain)]
    assert weights[0] == pytest.approx(weights[1])


@pytest.mark.parametrize("score", ["learned", "accumulated"])
def test_an_episode_scores_the_same_alone_and_in_a_batch(score, rng):
    batch = dialogue(700, rng, options=12)
    rule = calibrate(batch, score=score).rule
    assert rule.score_name == score
    assert [rule.critical(batch[i])[0] for i in range(700)] == rule.critical(batch).tolist()


@given(episodes(), rules)
def test_the_selective_tally_against_brute_force(episode, rule):
    scores, sure = scores_of(episode, rule), sure_steps(episode, rule)
    sets = [play(scores, q, sure)[1] for q in GRID]
    counts = tally(episode, rule)
    assert counts.answered == [len(kept) == 1 for kept in sets]
    assert counts.right == [kept == {episode.answers[0]} for kept in sets]


@given(st.integers(1, 2000), st.integers(1, 999))
def test_ranks_are_exact(n, per_mille):
    coverage = per_mille / 1000
    rank = math.ceil(Fraction(per_mille, 1000) * (n + 1))
    assert quantiles.marginal_rank(n, coverage) == rank
    scores = np.arange(1.0, n + 1)
    assert quantiles.marginal(scores, coverage, np.ones(n)) == (rank if rank <= n else math.inf)
    assert (n >= quantiles.episodes_needed(coverage)) == (rank <= n)
    k = quantiles.pac_rank(n, coverage, 0.0501)
    assert stats.binom.sf(k - 1, n, coverage) <= 0.0501 < stats.binom.sf(k - 2, n, coverage)


def test_groups_weigh_equally():
    # One house of 90 easy episodes must not outvote nine hard houses.
    scores = np.array([0.1] * 90 + [0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9])
    assert quantiles.marginal(scores, 0.8, np.array([90] * 90 + [1] * 9)) == 0.85


def against_mapie(n, coverage, rng):
    data = camera(n + 4000, rng, steps=1)
    probs, answers = data.probs[:, 0], data.answers
    profile = calibrate(Episodes(probs[:n], answers[:n]), coverage, score="paper")
    return profile, Episodes(probs[n:]), mapie_sets(probs[:n], answers[:n], probs[n:], coverage)


@pytest.mark.parametrize("n", [19, 20, 99, 100, 555, 1000])
@pytest.mark.parametrize("coverage", [0.5, 0.8, 0.9])
def test_one_step_sets_are_mapies(n, coverage, rng):
    profile, test, theirs = against_mapie(n, coverage, rng)
    assert np.array_equal(profile.predict(test).sets, theirs)


def test_mapie_is_one_rank_more_cautious_where_float_error_lifts_its_ceiling(rng):
    assert math.ceil(100 * (1 - 0.45)) == 56
    profile, test, theirs = against_mapie(99, 0.55, rng)
    assert profile.threshold() == quantiles.ranked(profile.scores, 55)
    assert np.array_equal(
        profile.rule.predict(test, quantiles.ranked(profile.scores, 56)).sets, theirs
    )
    assert profile.predict(test).sets.sum() < theirs.sum()


def test_a_miss_widens_the_sets():
    scores = np.linspace(0, 1, 1000).tolist()
    missed, covered = Aci(scores, 0.9), Aci(scores, 0.9)
    missed.update(0.5, missed=True)
    covered.update(0.5, missed=False)
    assert (missed.level, covered.level) == pytest.approx((0.01, 0.11))
    assert missed.threshold > Aci(scores, 0.9).threshold > covered.threshold


@pytest.mark.parametrize("z", [-3, -0.2, 0, 0.5, 4])
def test_erfi(z):
    assert _integral_of_exp_square(z) == pytest.approx(math.sqrt(math.pi) / 2 * special.erfi(z))


@pytest.mark.parametrize("updater", ["aci", "mvp", "magl-d"])
def test_adapting_live_equals_adapting_from_traces(updater, rng):
    stored = camera(200, rng)
    live = OfflineAdaptation(stored[:40], 0.9, updater=updater)
    for row in range(40, 200):
        stop = live.rule.predict(stored[row], live.threshold).steps[0]
        live.update(stored[row].limited(stop))
    replayed = adapt(stored, 0.9, Rule(), updater)
    assert live.alphas == replayed.alphas
    assert live.profile().threshold() == replayed.profile().threshold()


def test_with_no_answer_the_best_guess_comes_from_the_most_relevant_view():
    episode = Episodes([[[0.3, 0.7], [0.9, 0.1]]], relevance=[[0.8, 0.1]])
    outcome = Rule().predict(episode, math.inf)
    assert (outcome.steps, outcome.best_guess, outcome.probs.tolist()) == (2, 1, [[0.3, 0.7]])


@pytest.mark.parametrize("updater", ["mvp", "magl-d"])
def test_every_updater_starts_warm(updater, rng):
    test = camera(2000, rng)
    profiles = (calibrate(camera(40, rng), method="adaptive", updater=updater) for _ in range(20))
    assert np.mean([evaluate(test, profile).coverage.value for profile in profiles]) > 0.7


def test_metrics_by_hand():
    sure, unsure, split = [0.9, 0.05, 0.05], [0.34, 0.33, 0.33], [0.5, 0.5, 0.0]
    profile = calibrate(Episodes([[split, split]] * 9, [0] * 9), score="paper")
    assert profile.threshold() == 0.5
    test = Episodes([[sure, sure], [split, sure], [split, split], [unsure, sure]], [0, 1, 1, 0])
    values = {name: e.value for name, e in evaluate(test, profile).estimates().items()}
    assert values == pytest.approx(
        {
            "coverage": 2 / 4,
            "answered_rightly": 1 / 4,
            "answered": 2 / 4,
            "accuracy_when_answered": 1 / 2,
            "best_guess_accuracy": 2 / 4,
            "specificity": 1 - (1 + 1 + 2 + 0) / 4 / 3,
            "efficiency": (1 - 1 / 2) / 4,  # The empty set after one step saves nothing.
            "empty": 1 / 4,
        }
    )
    wilson = stats.binomtest(2, 4).proportion_ci(method="wilson")
    assert evaluate(test, profile).coverage[1:] == pytest.approx(wilson)


@pytest.mark.parametrize("score", ["auto", "paper", "learned"])
def test_evaluating_the_calibration_arrays_is_refused(score, rng):
    data = camera(60, rng)
    with pytest.raises(UserError, match="also used for calibration"):
        evaluate(data, calibrate(data, score=score))


def test_selective_starts_before_a_lucky_pilots_best():
    def counted(episodes, *pairs):
        answered, right = np.zeros((2, len(GRID)), int)
        answered[24 : 24 + len(pairs)], right[24 : 24 + len(pairs)] = np.transpose(pairs)
        return Tally(answered.tolist(), right.tolist(), episodes)

    pilot = counted(100, (10, 10), (25, 25), (35, 35), (50, 50))
    counts = counted(200, (20, 20), (50, 50), (70, 69), (100, 93))
    assert selective.threshold(counts, pilot, 0.9, 0.05) == GRID[26]
