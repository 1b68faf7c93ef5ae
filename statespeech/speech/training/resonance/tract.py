"""Train the two networks that read the state: one gives its shape, and h gives that shape's resonances.

Four formants can tell only four things about a shape, so the state has four shape parameters. They run along the
likeliest shapes under the prior, spaced so that the log resonances are nearly linear in them. That leaves the filters
no local minima. What the formants cannot tell stays as a fixed deviation of each section.
"""

from typing import Any

import numpy as np

import statespeech as ss
from statespeech.codegen.perceptron import forward
from statespeech.speech.acoustics import shapes, tube
from statespeech.speech.models.files import pack
from statespeech.speech.training.dependencies import jax
from statespeech.speech.training.mlp import fit_mlp, minimise, random_layers
from statespeech.speech.training.resonance import scripts, shape_prior

SIZE_SPREAD = 0.13  # deviation of log length between speakers
TOLERANCE = np.array([0.03, 0.02, 0.02, 0.04])  # how closely a shape should have the log formants that it stands for
H_LAYERS = (40, 40)
DETAIL = 0.3  # deviation of openness from features finer than the modes


def train_tract(rng: np.random.Generator, table: np.ndarray, steps: int) -> dict[str, np.ndarray]:
    """The networks `shape` and `h`, and the residual deviation "unheard", for a prior like `shape_prior.MEASURED`."""
    mean, modes = shape_prior.prior(table)
    seed = int(rng.integers(2**31))
    weights = rng.standard_normal((steps, shape_prior.MODES))
    usual = _log_formants(mean + weights @ modes)
    centre, root = usual.mean(axis=0), np.linalg.cholesky(np.cov(usual.T)).T
    wide = weights * rng.uniform(0.8, 2.5, (steps, 1))
    acoustics = fit_mlp(wide, _log_formants(mean + wide @ modes), (64, 64), steps=steps // 2, seed=seed)

    script = scripts.random_script(rng, 1 + steps // 16, 0.8)
    spoken = np.log(script.frequency[:, ::10, :4] * (17.5 / shape_prior.TYPICAL_LENGTH / script.scale[:, None, None]))
    spoken = spoken.reshape(-1, 4) + rng.normal(0, 0.08, (spoken.size // 4, 1))
    wanted = np.vstack([spoken, centre + 1.6 * rng.standard_normal((steps // 2, 4)) @ root])
    parameters = (wanted - centre) @ np.linalg.inv(root)
    layers = _fit_inverse(acoustics, parameters, wanted, rng, steps // 2)

    residual = weights - forward(layers[0], layers[1], (usual - centre) @ np.linalg.inv(root))
    shape = _with_size(layers, mean, modes)
    h = _fit_resonances(shape, parameters, rng, steps)
    deviation = np.hypot((residual @ modes).std(axis=0), np.r_[np.full(shapes.SECTIONS, DETAIL), 0])
    return {"unheard": deviation, **pack("shape", shape), **pack("h", h)}


def _log_formants(shape: np.ndarray) -> np.ndarray:
    return np.log(tube.resonances(*shapes.tract(shape))[0])


def _fit_inverse(
    acoustics: ss.MLP, parameters: np.ndarray, wanted: np.ndarray, rng: np.random.Generator, steps: int
) -> Any:
    """A network from the parameters to the likeliest weights of the modes that have the wanted log formants."""

    def cost(layers: Any, parameters: Any, wanted: Any) -> Any:
        weights = forward(layers[0], layers[1], parameters)
        misfit = (forward(acoustics.weights, acoustics.biases, weights) - wanted) / TOLERANCE
        # No tube has some of the wanted formants, such as F2 below F1, so large misfits count only linearly.
        return ((8 * jax.numpy.sqrt(16 + misfit**2)).sum(axis=1) + (weights**2).sum(axis=1)).mean()

    layers = random_layers([4, 32, shape_prior.MODES], 0.4, rng)
    return minimise(cost, layers, (parameters, wanted), steps, int(rng.integers(2**31)))


def _fit_resonances(shape: ss.MLP, parameters: np.ndarray, rng: np.random.Generator, steps: int) -> ss.MLP:
    """Fit h around these parameters. The worst case matters, so a rough fit first shows which states to repeat."""
    around = np.tile(parameters, (2, 1))
    states = np.c_[around + rng.normal(0, 0.5, around.shape), rng.normal(0, 1.4, len(around))]
    formants = _log_formants(shape(states))
    rough = fit_mlp(states, formants, H_LAYERS, steps=steps // 4, seed=int(rng.integers(2**31)))
    misfit = np.abs(rough(states) - formants)[:, :3].max(axis=1)
    rows = np.repeat(np.arange(len(states)), np.clip(misfit // 0.004, 1, 8).astype(int))
    return fit_mlp(states[rows], formants[rows], H_LAYERS, steps=2 * steps, seed=int(rng.integers(2**31)))


def _with_size(layers: Any, mean: np.ndarray, modes: np.ndarray) -> ss.MLP:
    """The network from the whole state to the shape. One more hidden unit carries the size, and so bounds it."""
    (inner, outer), (inner_bias, outer_bias) = layers
    first, second = np.pad(inner, ((0, 1), (0, 1))), np.pad(outer @ modes, ((0, 1), (0, 0)))
    first[-1, -1], second[-1, -1] = 1 / 6, 6 * SIZE_SPREAD
    return ss.MLP([first, second], [np.r_[inner_bias, 0], mean + outer_bias @ modes])
