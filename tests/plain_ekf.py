"""The EKF as a user would add it, over `Step`."""

import numpy as np
from scipy.stats import multivariate_normal

import statespeech as ss


class PlainEKF(ss.Method):
    is_gaussian = True

    def initialise(self, start, rng):
        return start.mean, start.cov

    def predict(self, law, step):
        mean, F, Q = step.linearise_transition(law[0])
        return mean, F @ law[1] @ F.T + Q

    def update(self, law, step):
        mean, P = law
        predicted, H = step.linearise_h(mean)
        S = H @ P @ H.T + step.noise_cov
        K = P @ H.T @ np.linalg.inv(S)
        return (mean + K @ (step.y - predicted), P - K @ S @ K.T), multivariate_normal.logpdf(step.y, predicted, S)

    def moments(self, law):
        return law
