"""Train small networks with JAX and optax. Running a trained network needs neither."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

import statespeech as ss

STEPS_PER_CALL = 200  # Python regains control this often, so Ctrl-C works and the batch indices stay small


def minimise(
    loss: Callable[..., Any],
    parameters: Any,
    data: Sequence[np.ndarray],
    *,
    steps: int,
    batch: int = 256,
    learning_rate: float = 3e-3,
    weight_decay: float = 0.0,
    seed: int = 0,
) -> Any:
    """Minimise `loss(parameters, *rows)` over random batches of rows of `data`, by AdamW with a cosine schedule.

    `parameters` is any tree of arrays, and so is the result.
    """
    from statespeech.speech.training.dependencies import jax, optax

    schedule = optax.warmup_cosine_decay_schedule(0.0, learning_rate, steps // 20, steps, learning_rate / 300)
    optimiser = optax.adamw(schedule, weight_decay=weight_decay)

    @jax.jit
    def advance(state: Any, batches: Any, arrays: Any) -> Any:
        def step(state: Any, rows: Any) -> Any:
            current, moments = state
            gradient = jax.grad(loss)(current, *(array[rows] for array in arrays))
            change, moments = optimiser.update(gradient, moments, current)
            return (optax.apply_updates(current, change), moments), None

        return jax.lax.scan(step, state, batches)[0]

    rng = np.random.default_rng(seed)
    arrays = [jax.numpy.asarray(array) for array in data]
    parameters = jax.tree.map(jax.numpy.asarray, parameters)
    state = parameters, optimiser.init(parameters)
    for done in range(0, steps, STEPS_PER_CALL):
        state = advance(state, rng.integers(len(data[0]), size=(min(STEPS_PER_CALL, steps - done), batch)), arrays)
    return jax.tree.map(np.asarray, state[0])


def fit_layers(
    x: np.ndarray, y: np.ndarray, hidden: Sequence[int], *, steps: int = 20_000, seed: int = 0
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Fit the weights and biases of a tanh network from x (N, d) to y (N, m) by least squares.

    Columns are standardised for training, so each output counts equally, and the result is in the data's units.
    With no hidden layer the solution is exact.
    """
    x, y = np.asarray(x, float), np.asarray(y, float)
    if x.ndim != 2 or y.ndim != 2 or len(x) != len(y):
        raise ValueError(f"Expected x (N, d) and y (N, m) with a row per example, got {x.shape} and {y.shape}.")
    if not (np.isfinite(x).all() and np.isfinite(y).all()):
        raise ValueError("The training data hold NaN or infinite values: drop those rows.")
    x_mean, x_scale, y_mean, y_scale = x.mean(0), _scale(x), y.mean(0), _scale(y)
    x, y = (x - x_mean) / x_scale, (y - y_mean) / y_scale
    if hidden:
        rng = np.random.default_rng(seed)
        sizes = pairwise([x.shape[1], *hidden, y.shape[1]])
        layers = [(rng.standard_normal((n, m)) / np.sqrt(n), np.zeros(m)) for n, m in sizes]
        layers = minimise(_squared_error, layers, (x, y), steps=steps, learning_rate=1e-2, seed=seed)
    else:
        layers = [(np.linalg.lstsq(x, y, rcond=None)[0], np.zeros(y.shape[1]))]
    weights, biases = ([np.array(array, float) for array in arrays] for arrays in zip(*layers))
    weights[0] /= x_scale[:, None]
    biases[0] -= x_mean @ weights[0]
    weights[-1] *= y_scale
    biases[-1] = biases[-1] * y_scale + y_mean
    return weights, biases


def fit_mlp(x: np.ndarray, y: np.ndarray, hidden: Sequence[int], *, steps: int = 20_000, seed: int = 0) -> ss.MLP:
    """`fit_layers` as a network that reads the leading states."""
    return ss.MLP(*fit_layers(x, y, hidden, steps=steps, seed=seed), states=range(np.shape(x)[1]))


def _scale(columns: np.ndarray) -> np.ndarray:
    return np.where(np.ptp(columns, axis=0) > 0, columns.std(0), 1.0)


def _squared_error(layers: Any, x: Any, y: Any) -> Any:
    for weights, biases in layers[:-1]:
        x = x.__array_namespace__().tanh(x @ weights + biases)
    return ((x @ layers[-1][0] + layers[-1][1] - y) ** 2).mean()
