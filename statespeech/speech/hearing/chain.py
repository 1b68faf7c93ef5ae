"""The Markov chain of the speech model's regimes: each phone's stages in turn, and then any phone, by a bigram."""

import numpy as np
from scipy.sparse import csr_array

import statespeech as ss
from statespeech.speech.hearing.inventory import STAGES

STAY = 1.5  # the odds of staying in a regime for another frame
SCALE = 0.5  # of the evidence, as neighbouring frames repeat each other
PRIOR_SHARE = 0.5  # of the regimes' log frequencies in training, which is taken from the network's log probabilities
BEAM, NARROW_BEAM = 14.0, 6.0  # the second is for uses that heed only the likeliest regimes


def any_order(bigram: np.ndarray) -> ss.Regimes:
    """The stages of some phones, given the odds of each phone after each."""
    count = STAGES * len(bigram)
    odds = STAY * np.eye(count) + np.diag(np.arange(1, count) % STAGES > 0, 1)
    odds[STAGES - 1 :: STAGES, ::STAGES] += bigram
    return ss.Regimes([{}] * count, csr_array(odds / odds.sum(axis=1, keepdims=True)))


def best_phones(evidence: np.ndarray, bigram: np.ndarray, beam: float = BEAM) -> tuple[np.ndarray, np.ndarray]:
    """The numbers of the phones on the best path, and their first frames. Further columns of evidence are ignored."""
    columns = np.arange(STAGES * len(bigram))
    best = ss.forward_backward(any_order(bigram), evidence, beam=beam, columns=columns).best_regimes
    firsts = np.flatnonzero(np.append(True, (np.diff(best) != 0) & (best[1:] % STAGES == 0)))
    return best[firsts] // STAGES, firsts


class PhoneChain:
    """From each regime's share of the training frames, and the probabilities (40, 40) of each phone after each."""

    def __init__(self, frequencies: np.ndarray, bigram: np.ndarray) -> None:
        self.bigram, self.regimes = bigram, any_order(bigram)
        self._log_prior = PRIOR_SHARE * np.log(frequencies, dtype=np.float32)

    def evidence(self, log_probabilities: np.ndarray) -> np.ndarray:
        """A network's outputs (T, REGIMES) as scaled log-likelihoods, as in a hybrid HMM (Bourlard and Morgan 1994)."""
        return SCALE * (log_probabilities - self._log_prior)

    def probabilities(self, log_probabilities: np.ndarray) -> np.ndarray:
        """Of each regime (T, REGIMES), given all the frames."""
        posterior = ss.forward_backward(self.regimes, self.evidence(log_probabilities), beam=NARROW_BEAM)
        return posterior.regime_probabilities.toarray()
