import itertools

import numpy as np
import pytest
from scipy import sparse

import statespeech as ss


def random_chain(rng, count):
    transition = rng.dirichlet(np.ones(count), count) * ((rng.random((count, count)) < 0.5) | np.eye(count, dtype=bool))
    return transition / transition.sum(axis=1, keepdims=True), rng.dirichlet(np.ones(count))


@pytest.mark.parametrize("length", [1, 2, 6])
@pytest.mark.parametrize("seed", range(3))
def test_it_is_the_sum_and_the_best_of_all_sequences(seed, length):
    rng = np.random.default_rng(seed)
    (transition, start), columns, end = random_chain(rng, 4), np.array([0, 2, 1, 2]), np.array([0, 1, 0.3, 2])
    evidence = 3 * rng.standard_normal((length, 3))
    paths = np.array(list(itertools.product(range(4), repeat=length)))
    weights = start[paths[:, 0]] * transition[paths[:, :-1], paths[:, 1:]].prod(axis=1) * end[paths[:, -1]]
    weights *= np.exp(evidence[np.arange(length), columns[paths]].sum(axis=1))

    regimes = ss.Regimes([{}] * 4, sparse.coo_array(transition), start=start)
    found = ss.forward_backward(regimes, evidence, beam=300, columns=columns, end=end)
    expected = [np.bincount(column, weights, 4) / weights.sum() for column in paths.T]
    np.testing.assert_allclose(found.regime_probabilities.toarray(), expected, atol=1e-9)
    assert found.log_likelihood == pytest.approx(np.log(weights.sum()))
    assert list(found.best_regimes) == list(paths[weights.argmax()])


@pytest.mark.parametrize("length", [2048, 2049, 5000])
def test_long_evidence_gives_hmmlearn_s_results(length):
    hmm, rng = pytest.importorskip("hmmlearn.hmm"), np.random.default_rng(length)
    peer = hmm.CategoricalHMM(40)
    (peer.transmat_, peer.startprob_), peer.emissionprob_ = random_chain(rng, 40), rng.dirichlet(np.ones(9), 40)
    symbols = rng.integers(9, size=(length, 1))
    regimes = ss.Regimes([{}] * 40, peer.transmat_, start=peer.startprob_)
    found = ss.forward_backward(regimes, np.log(peer.emissionprob_.T[symbols[:, 0]]), beam=40)
    np.testing.assert_allclose(found.regime_probabilities.toarray(), peer.predict_proba(symbols), atol=2e-9)
    assert found.log_likelihood == pytest.approx(peer.score(symbols))
    best, said = found.best_regimes, symbols[:, 0]
    factors = peer.startprob_[best[:1]], peer.transmat_[best[:-1], best[1:]], peer.emissionprob_[best, said]
    assert np.log(np.concatenate(factors)).sum() == pytest.approx(peer.decode(symbols)[0], abs=1e-7)


def test_a_hundred_thousand_regimes_in_a_row_cost_only_those_in_the_beam():
    count, rng = 100_000, np.random.default_rng(0)
    transition = sparse.diags_array([np.r_[np.full(count - 1, 0.5), 1], np.full(count - 1, 0.5)], offsets=[0, 1])
    columns, truth = np.arange(count) % 7, np.arange(count).repeat(rng.integers(1, 4, count))
    evidence = 12 * np.eye(7, dtype=np.float32)[columns[truth]]
    regimes = ss.Regimes([{}] * count, transition, start=np.arange(count) == 0)
    np.testing.assert_array_equal(ss.forward_backward(regimes, evidence, beam=30, columns=columns).best_regimes, truth)


def test_a_sparse_transition_serves_a_model_too():
    transition, y = sparse.csr_array([[0.9, 0.1], [0.0, 1.0]]), np.array([0.1, -0.3, 1.2, 0.8])
    regimes = ss.Regimes([{"mean": 0.0}, {"mean": 1.0}], transition)
    model = ss.Model(g=0, h=lambda p: p.mean, v=0, w=ss.PerSample(1.0), x0=0, regimes=regimes)
    evidence = -((y[:, None] - [0, 1]) ** 2) / 2 - np.log(2 * np.pi) / 2
    whole, plain = ss.smooth(model, np.arange(4), y, ss.GaussianSum(1)), ss.forward_backward(regimes, evidence, beam=50)
    np.testing.assert_allclose(plain.regime_probabilities.toarray(), whole.regime_probabilities, atol=1e-9)
    assert plain.log_likelihood == pytest.approx(whole.log_likelihood)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"evidence": [[0, 0], [-np.inf, 0]]}, ss.NumericalError, "explain sample 1"),
        ({"end": [0, 1]}, ss.NumericalError, "may end"),
        ({"evidence": [[0, 0], [np.nan, 0]]}, ss.ModelError, "NaN or infinite at sample 1"),
        ({"evidence": [[0, 0, 0]]}, ss.ModelError, "a row of 2"),
        ({"columns": [0, 2]}, ss.ModelError, "from 0 to 1"),
        ({"beam": np.inf}, ss.ModelError, "at most 300"),
        ({"regimes": ss.Regimes([{}] * 2, [[0.5, 0.4], [0, 1]])}, ss.ModelError, "sum to 1"),
        ({"regimes": ss.Regimes([{}] * 2, rates=np.ones((2, 2)))}, ss.ModelError, "needs a transition"),
    ],
)
def test_bad_input_is_named(changes, error, message):
    given = {"regimes": ss.Regimes([{}] * 2, np.eye(2), start=[1, 0]), "evidence": np.zeros((2, 2)), "beam": 10}
    with pytest.raises(error, match=message):
        ss.forward_backward(**given | changes)
