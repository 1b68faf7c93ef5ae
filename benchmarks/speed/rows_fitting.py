"""Maximum-likelihood fits from call to answer, standard errors included, beside statsmodels and JAX."""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy.optimize import minimize
from statsmodels.datasets import nile
from statsmodels.tsa.statespace.structural import UnobservedComponents

import statespeech as ss
from benchmarks.speed.race import Race

jax.config.update("jax_enable_x64", True)
SPACING, SUBSTEPS = 0.05, 5
TRUTH, GUESS = {"k": 9.81, "c": 0.3, "push": 0.5, "noise": 0.1}, {"k": 5.0, "c": 1.0, "push": 1.0, "noise": 0.3}


def _answer(fit: ss.Fit) -> np.ndarray:
    return np.array([list(fit.params.values()), list(fit.standard_errors.values())])


def _nile() -> Race:
    flow, start = nile.load().data.volume.to_numpy(), {"sample": 150_990.0, "level": 146.9}

    def theirs() -> np.ndarray:
        result = UnobservedComponents(flow, "llevel").fit(list(start.values()), disp=False)
        return np.array([result.params, result.bse])

    def ours() -> np.ndarray:
        w = ss.PerSample(cov=lambda p: p.sample)
        model = ss.Model(0, [[1]], lambda p: np.sqrt(p.level), w, ss.Gaussian(0, 1e6), start)
        return _answer(ss.fit(model, np.arange(100), flow, free=list(start)))

    return Race("Fit the Nile's variances", "statsmodels", theirs, ours, lambda a, b: np.allclose(a[0], b[0], 0.01), 2)


def _pendulum(params: dict[str, float]) -> ss.Model:
    return ss.Model(
        g=lambda x, p: np.array([x[1], -p.k * np.sin(x[0]) - p.c * x[1]]),
        h=lambda x: np.sin(x[:1]),
        v=lambda p: np.array([0, p.push]),
        w=ss.PerSample(lambda p: p.noise),
        x0=ss.Gaussian([1, 0], std=0.2),
        params=params,
    )


def _jax_fitter() -> Callable[[np.ndarray], np.ndarray]:
    """L-BFGS on the logarithms, with the exact gradient of an EKF that is one compiled scan."""
    step = SPACING / SUBSTEPS

    def cost(logs: Any, y: Any) -> Any:
        k, c, push, noise = jnp.exp(logs)

        def substep(law: Any, _: None) -> Any:
            angle, speed, a, b, d = law  # the covariance is [[a, b], [b, d]]
            pull, kept = -step * k * jnp.cos(angle), 1 - step * c
            following = [
                angle + step * speed,
                kept * speed - step * k * jnp.sin(angle),
                a + 2 * step * b + step**2 * d,
                pull * (a + step * b) + kept * (b + step * d),
                pull**2 * a + 2 * pull * kept * b + kept**2 * d + step * push**2,
            ]
            return tuple(following), None

        def sample(law: Any, value: Any) -> Any:
            angle, speed, a, b, d = law
            slope, miss = jnp.cos(angle), value - jnp.sin(angle)
            variance = slope**2 * a + noise**2
            first, second = slope * a / variance, slope * b / variance
            a, b, d = a - first**2 * variance, b - first * second * variance, d - second**2 * variance
            law = jax.lax.scan(substep, (angle + first * miss, speed + second * miss, a, b, d), length=SUBSTEPS)[0]
            return law, (jnp.log(variance) + miss**2 / variance) / 2

        return jax.lax.scan(sample, (1.0, 0.0, 0.04, 0.0, 0.04), y)[1].sum()

    with_gradient = jax.jit(jax.value_and_grad(cost))

    def fitter(y: np.ndarray) -> np.ndarray:
        found = minimize(with_gradient, np.log(list(GUESS.values())), (jnp.asarray(y),), "L-BFGS-B", jac=True)
        # Differences of the gradient take less time than compiling a Hessian does.
        hessian = [(with_gradient(found.x + 1e-6 * axis, y)[1] - found.jac) / 1e-6 for axis in np.eye(4)]
        return np.exp(found.x) * [np.ones(4), np.diag(np.linalg.inv(hessian)) ** 0.5]

    return fitter


def _nonlinear(length: int, compiled: bool) -> Race:
    t, options = np.arange(length) * SPACING, {"step": SPACING / SUBSTEPS, "seed": 0}
    y, fitter = ss.simulate(_pendulum(TRUTH), t, **options).y[:, 0], _jax_fitter()
    return Race(
        f"Fit a pendulum's 4 parameters, {length:,} samples",
        "JAX, already compiled" if compiled else "JAX, from call to answer",
        lambda: (fitter if compiled else _jax_fitter())(y),
        lambda: _answer(ss.fit(_pendulum(GUESS), t, y, free=list(GUESS), **options)),
        lambda a, b: np.allclose(a, b, rtol=0.02),
        2,
    )


def races() -> Iterator[Race]:
    yield from (_nile(), _nonlinear(1000, compiled=False), _nonlinear(4000, compiled=True))
