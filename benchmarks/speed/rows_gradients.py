"""The EKF's log-likelihood and its gradient, beside `jax.value_and_grad`.

JAX runs a jitted covariance-form filter in float64, with a plain division if there is one channel.
Ours is a call of `log_likelihood` with `params=`.
"""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import statespeech as ss
from benchmarks.speed.race import Race
from statespeech.model.model import Parameters

LENGTH = 2000


def jax_log_likelihood(f: Callable, h: Callable, size: int) -> Callable:
    """For x' = f(x, p) + N(0, q² I) from N(0, I), and y = h(x, p) + N(0, r² I)."""

    def total(params: dict[str, Any], y: Any) -> Any:
        p = Parameters(**params)

        def step(law: Any, sample: Any) -> Any:
            x, cov = law
            H, miss = jax.jacfwd(h)(x, p, jnp), sample - h(x, p, jnp)
            S = H @ cov @ H.T + p.r**2 * jnp.eye(len(miss))
            if len(miss) == 1:
                gain, misfit = cov @ H.T / S, jnp.log(S[0, 0]) + miss[0] ** 2 / S[0, 0]
            else:
                factor = jnp.linalg.cholesky(S)
                gain = jax.scipy.linalg.cho_solve((factor, True), H @ cov).T
                white = jax.scipy.linalg.solve_triangular(factor, miss, lower=True)
                misfit = 2 * jnp.log(jnp.diag(factor)).sum() + white @ white
            x, cov = x + gain @ miss, cov - gain @ S @ gain.T
            F = jax.jacfwd(f)(x, p, jnp)
            return (f(x, p, jnp), F @ cov @ F.T + p.q**2 * jnp.eye(size)), misfit

        misfits = jax.lax.scan(step, (jnp.zeros(size), jnp.eye(size)), y)[1]
        return -(misfits.sum() + y.size * np.log(2 * np.pi)) / 2

    return total


def discrete_model(f: Callable, h: Callable, size: int, params: dict[str, Any]) -> ss.Model:
    g, w = ss.Discrete(lambda x, p: f(x, p, np)), ss.PerSample(lambda p: p.r)
    return ss.Model(g, lambda x, p: h(x, p, np), lambda p: p.q, w, ss.Gaussian(np.zeros(size), 1), params)


def _models() -> Iterator[tuple[str, Callable, Callable, int, dict[str, Any]]]:
    """Each function takes the array library last."""
    rng = np.random.default_rng(0)

    def swing(x: Any, p: Any, xp: Any) -> Any:
        return x + 0.05 * xp.array([x[1], -p.k * xp.sin(x[0]) - p.c * x[1]])

    def network(x: Any, p: Any, xp: Any) -> Any:
        return xp.tanh(x @ p.W + p.b) @ p.V

    yield "pendulum", swing, lambda x, p, xp: x[:1], 2, {"k": 4.0, "c": 1.0}
    for size, seen in (4, 1), (6, 3), (12, 1), (20, 10):
        A = rng.normal(size=(size, size)) * 0.6 / size**0.5
        yield (
            f"linear, {size} states and {seen} seen",
            lambda x, p, xp: p.A @ x,
            lambda x, p, xp, m=seen: x[:m],
            size,
            {"A": A},
        )
    for width in 8, 80:
        weights = {
            "W": rng.normal(size=(2, width)),
            "b": rng.normal(size=width),
            "V": rng.normal(size=(width, 2)) / width,
        }
        yield "MLP in h", lambda x, p, xp: 0.9 * x, network, 2, weights
        yield "MLP in g", lambda x, p, xp: 0.9 * x + network(x, p, xp), lambda x, p, xp: x[:1], 2, weights


def _agree(theirs: Any, ours: Any) -> bool:
    return np.isclose(theirs[0], ours[0]) and all(np.allclose(theirs[1][name], ours[1][name]) for name in ours[1])


def races() -> Iterator[Race]:
    t = np.arange(float(LENGTH))
    for name, f, h, size, own in _models():
        params = own | {"q": 0.3, "r": 0.5}
        model = discrete_model(f, h, size, params)
        y = ss.simulate(model, t, seed=0).y
        with jax.enable_x64():
            both = jax.jit(jax.value_and_grad(jax_log_likelihood(f, h, size)))
            arguments = jax.tree.map(jnp.asarray, (params, y))
            yield Race(
                f"{sum(map(np.size, params.values()))} parameters: {name}",
                "JAX",
                lambda both=both, arguments=arguments: jax.block_until_ready(both(*arguments)),
                lambda model=model, y=y, params=params: ss.log_likelihood(
                    model, t, y, ss.EKF(), gradient=list(params), params=params
                ),
                _agree,
                2,
                (LENGTH, "sample"),
            )
