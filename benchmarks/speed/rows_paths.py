"""Analysis-by-synthesis beside SciPy's sparse least squares, which is given the exact Jacobian."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.optimize import least_squares

import statespeech as ss
from benchmarks.speed.race import Race
from statespeech import speech

K, A1, A2 = 0.25, -1.6, 0.64


def equation_one(frames: int) -> Race:
    rng, sizes = np.random.default_rng(0), [(4, 30), (30, 30), (30, 10)]
    h = ss.MLP([rng.normal(0, n**-0.5, (n, m)) for n, m in sizes], [np.zeros(m) for _, m in sizes], states=range(4))
    t = np.arange(frames)
    y = h(0.5 * np.sin(t[:, None] * [0.05, 0.08, 0.11, 0.13])) + rng.normal(0, 0.1, (frames, 10))
    jerks = sparse.kron(sparse.diags([A2, A1, 1], [0, 1, 2], (frames - 2, frames)), np.eye(4), "csr")

    def residuals(flat: np.ndarray) -> np.ndarray:
        return np.r_[K**0.5 * (h(flat.reshape(-1, 4)) - y).ravel(), jerks @ flat]

    def jacobian(flat: np.ndarray) -> sparse.spmatrix:
        blocks = sparse.bsr_matrix((K**0.5 * h.jacobian(flat.reshape(-1, 4)), t, np.arange(frames + 1)))
        return sparse.vstack([blocks.tocsr(), jerks], "csr")

    model = ss.Model(h=h, **speech.richards_cost(4, K, A1, A2))
    method = ss.AnalysisBySynthesis(starts=[np.zeros(8)], tolerance=1e-8)
    return Race(
        f"analysis-by-synthesis: 30-30 network, {frames:,} frames",
        "SciPy least_squares",
        lambda: 2 * least_squares(residuals, np.zeros(4 * frames), jacobian, ftol=1e-6).cost,
        lambda: ss.smooth(model, t, y, method).cost,
        lambda theirs, ours: bool(np.isclose(theirs, ours, rtol=1e-5)),
    )


def races() -> Iterator[Race]:
    yield from map(equation_one, (200, 5000))
