"""The rivals in the reproduction of Richards et al. must be right, or the race would mean nothing."""

from itertools import islice

import numpy as np
import pytest

import statespeech as ss
from benchmarks.richards import descent, synthesiser
from benchmarks.richards.codebook import codebook
from benchmarks.richards.cost import FIRST_ORDER, SECOND_ORDER, SYNTHESISER


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_the_fast_synthesiser_is_the_packages_tube_and_plp(rng):
    parameters = rng.uniform(-1, 1, (200, 4))
    np.testing.assert_allclose(SYNTHESISER(parameters), synthesiser.reference(parameters), atol=2e-5)


@pytest.mark.parametrize("cost", [FIRST_ORDER, SECOND_ORDER])
def test_equation_two_is_the_gradient_of_equation_one_at_every_frame(cost, rng):
    h = ss.MLP([np.eye(4), rng.normal(size=(4, 6)), rng.normal(size=(6, 10))], [np.zeros(4), np.ones(6), np.ones(10)])
    x, y = rng.normal(0, 0.5, (7, 4)), rng.normal(0, 0.3, (7, 10))
    routes = [
        (descent.back_propagation(h, float), h, 1e-6),
        (descent.synthesiser_pull, lambda x: synthesiser.reference(np.tanh(x)), 0.03),
    ]
    for pull, f, tolerance in routes:
        nudges = 1e-5 * np.eye(x.size).reshape(-1, *x.shape)
        above, below = (np.array([cost.value(z, f(z) - y) for z in points]) for points in (x + nudges, x - nudges))
        np.testing.assert_allclose(cost.gradient(x, pull(x, y)).ravel(), (above - below) / 2e-5, atol=tolerance)


def test_the_papers_equation_two_holds_only_away_from_the_ends(rng):
    x, a1, a2 = rng.normal(size=(8, 4)), SECOND_ORDER.a1, SECOND_ORDER.a2
    z = np.pad(x, ((2, 2), (0, 0)))
    printed = 2 * ((1 + a1**2 + a2**2) * x + a1 * (a2 + 1) * (z[1:-3] + z[3:-1]) + a2 * (z[:-4] + z[4:]))
    agrees = np.isclose(printed, SECOND_ORDER.gradient(x, 0 * x)).all(axis=1)
    assert agrees.tolist() == [False] * 2 + [True] * 4 + [False] * 2


@pytest.mark.parametrize(("levels", "reach"), [(3, None), (4, None), (5, 1)])
def test_the_codebook_search_finds_the_cheapest_of_all_paths(levels, reach, rng):
    book, y = codebook(levels), SYNTHESISER(rng.uniform(-1, 1, (12, 4)))
    steps = np.sum((book.states + FIRST_ORDER.a1 * book.states[:, None]) ** 2, axis=-1)
    steps[np.abs(book.parameters - book.parameters[:, None]).max(axis=-1) * levels / 2 > (reach or levels) + 0.1] = 1e9
    totals, *misfits = FIRST_ORDER.k * np.sum((book.cepstra - y[:, None]) ** 2, axis=-1)
    for misfit in misfits:
        totals = np.min(totals[:, None] + steps, axis=0) + misfit
    assert FIRST_ORDER.true(book.path(y, FIRST_ORDER, reach), y) == pytest.approx(totals.min(), rel=1e-4)


@pytest.mark.parametrize("cost", [FIRST_ORDER, SECOND_ORDER])
def test_both_optimisers_of_the_synthesiser_reach_one_minimum(cost):
    truth = 0.4 * np.sin(np.arange(15)[:, None] * [0.1, 0.2, 0.15, 0.05])
    y, start = SYNTHESISER(np.tanh(truth)), truth + 0.05
    unused = ss.MLP([np.ones((4, 10))], [np.zeros(10)], states=range(4))
    quick = descent.gauss_newton_on_synthesiser(cost, unused, y, start, iterations=20)
    *_, slow = islice(descent.descend(descent.synthesiser_pull, cost, y, start, 0.04, 0.95), 3000)
    np.testing.assert_allclose(quick, slow, atol=2e-3)
