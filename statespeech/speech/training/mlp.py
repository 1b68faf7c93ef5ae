"""Train small networks with JAX and optax. Running a trained network needs neither."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

import statespeech as ss
from statespeech.codegen.perceptron import forward

STEPS_PER_CALL = 200  # Python regains control this often, so Ctrl-C works and the batches stay small
BATCH, LEARNING_RATE = 256, 1e-2

#: Each item is the arguments of a loss, stacked for several steps.
Batches = Iterable[tuple[np.ndarray, ...]]


def minimise(loss: Callable[..., Any], parameters: Any, data: Sequence[np.ndarray], steps: int, seed: int) -> Any:
    """Minimise `loss(parameters, *rows)` over random batches of rows of `data`, by Adam with a cosine schedule.

    `parameters` is any tree of arrays, and so is the result.
    """
    from statespeech.speech.training.dependencies import optax

    schedule = optax.warmup_cosine_decay_schedule(0.0, LEARNING_RATE, steps // 20, steps, LEARNING_RATE / 300)
    counts = (min(STEPS_PER_CALL, steps - done) for done in range(0, steps, STEPS_PER_CALL))
    batches = random_batches(data, np.random.default_rng(seed), counts, BATCH)
    return descend(loss, parameters, optax.adam(schedule), batches)


def random_batches(data: Sequence[np.ndarray], rng: np.random.Generator, counts: Iterable[int], size: int) -> Batches:
    """For each count, that many batches of rows."""
    picks = (rng.integers(len(data[0]), size=(count, size)) for count in counts)
    return (tuple(array[pick] for array in data) for pick in picks)


def descend(loss: Callable[..., Any], parameters: Any, optimiser: Any, batches: Batches) -> Any:
    """Take a step of an optax optimiser for each batch."""
    from statespeech.speech.training.dependencies import jax, optax

    def step(state: Any, batch: Any) -> Any:
        current, moments = state
        value, gradient = jax.value_and_grad(loss)(current, *batch)
        change, moments = optimiser.update(gradient, moments, current)
        return (optax.apply_updates(current, change), moments), value

    advance = jax.jit(lambda state, stacked: jax.lax.scan(step, state, stacked))
    parameters = jax.tree.map(jax.numpy.asarray, parameters)
    state = parameters, optimiser.init(parameters)
    for stacked in batches:
        state, values = advance(state, stacked)
        if not np.isfinite(values).all():
            raise FloatingPointError("Training diverged.")
    return jax.tree.map(np.asarray, state[0])


def fit_mlp(
    x: np.ndarray, y: np.ndarray, hidden: Sequence[int], *, steps: int = 20_000, seed: int = 0, huber: float = 0.0
) -> ss.MLP:
    """Fit a tanh network from x (N, d) to y (N, m) by least squares. It reads the leading states.

    Columns are standardised for training, so each output counts equally, and the result is in the data's units.
    With no hidden layer the solution is exact. Otherwise `huber` may give the error, in each column's deviations,
    beyond which it counts only linearly.
    """
    x, y = np.asarray(x, float), np.asarray(y, float)
    if x.ndim != 2 or y.ndim != 2 or len(x) != len(y):
        raise ValueError(f"Expected x (N, d) and y (N, m) with a row per example, got {x.shape} and {y.shape}.")
    if not (np.isfinite(x).all() and np.isfinite(y).all()):
        raise ValueError("The training data hold NaN or infinite values: drop those rows.")
    x, x_mean, x_scale = _standardised(x)
    y, y_mean, y_scale = _standardised(y)
    if hidden:
        layers = random_layers([x.shape[1], *hidden, y.shape[1]], 1.0, np.random.default_rng(seed))
        layers = minimise(partial(_pseudo_huber, huber) if huber else _squared_error, layers, (x, y), steps, seed)
    else:
        layers = [np.linalg.lstsq(x, y, rcond=None)[0]], [np.zeros(y.shape[1])]
    weights, biases = ([np.array(array, float) for array in arrays] for arrays in layers)
    weights[0] /= x_scale[:, None]
    biases[0] -= x_mean @ weights[0]
    weights[-1] *= y_scale
    biases[-1] = biases[-1] * y_scale + y_mean
    return ss.MLP(weights, biases, states=range(x.shape[1]))


def random_layers(sizes: Sequence[int], gain: float, rng: np.random.Generator) -> Any:
    """The weights and the biases from which to train a network with these numbers of units."""
    return [rng.normal(0, gain / np.sqrt(n), (n, m)) for n, m in pairwise(sizes)], [np.zeros(m) for m in sizes[1:]]


def _squared_error(layers: Any, x: Any, y: Any) -> Any:
    return ((forward(layers[0], layers[1], x) - y) ** 2).mean()


def _pseudo_huber(width: float, layers: Any, x: Any, y: Any) -> Any:
    return (((forward(layers[0], layers[1], x) - y) ** 2 + width**2) ** 0.5).mean()


def _standardised(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    mean, scale = columns.mean(0), np.where(np.ptp(columns, axis=0) > 0, columns.std(0), 1.0)
    return (columns - mean) / scale, mean, scale
