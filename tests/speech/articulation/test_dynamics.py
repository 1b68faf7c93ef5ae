import numpy as np
from scipy import linalg

from statespeech.speech.articulation.articulators import RANGE, REST
from statespeech.speech.articulation.dynamics import DIFFUSION, anticipate


def test_following_the_plan_gives_the_path_of_least_effort():
    rng, step = np.random.default_rng(0), 0.0005
    target = np.repeat(REST + RANGE * rng.normal(size=(6, 11)), 200, axis=0)
    spread = np.repeat(RANGE * rng.uniform(0.3, 1, (6, 11)), 200, axis=0)
    aim, closeness = target.copy(), spread.copy()
    anticipate(aim, closeness, step)
    own, planned = (DIFFUSION[0] ** 2 / 2 / values[:, 0] ** 2 for values in (spread, closeness))
    path = [aim[0, 0]]
    for rate, goal in zip(planned[1:], aim[1:, 0]):
        path.append(goal + (path[-1] - goal) * np.exp(-rate * step))

    # Minimise the integral of ẋ² + k² (x - target)², all at once.
    moves = np.diff(np.eye(len(own)), axis=0) / step
    best = linalg.solve(moves.T @ moves + np.diag(own**2), own**2 * target[:, 0])
    np.testing.assert_allclose(path[:-200], best[:-200], atol=0.02 * RANGE[0])
