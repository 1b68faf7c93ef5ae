"""Train the front end's two networks on synthetic speech. No recording is used."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import ndimage
from tqdm import tqdm

from statespeech.speech.models.resonance import coarse_network, fine_network, poles, spectra
from statespeech.speech.models.resonance.coarse_network import GRID, LOWEST, PITCH, SCALE, SPACING, VOICING
from statespeech.speech.models.resonance.layers import Layers, Weights
from statespeech.speech.training.dependencies import jax, optax
from statespeech.speech.training.layers import STEPS_PER_CALL, JaxLayers, initial_weights, muon
from statespeech.speech.training.mlp import random_batches
from statespeech.speech.training.resonance import recordings, scripts

SECONDS = 0.8  # in each utterance
GROUP = 32  # utterances synthesised at once, and in each step of the coarse network's training
REUSE = 3  # times that the coarse network sees each recording, on average
# The share of each formant's label from plain prediction. The rest is from weighted, which harmonics pull less.
PLAIN_SHARE = np.array([0.45, 0.6, 0.6, 0.6], np.float32)
POOL = 16_384  # recent recordings from which its batches are drawn


def train_coarse_network(rng: np.random.Generator, steps: int) -> dict[str, np.ndarray]:
    initial = initial_weights(coarse_network.SIZES | {"onset": coarse_network.ONSET}, rng)
    return muon(_coarse_network_loss, initial, _coarse_network_batches(rng, steps), steps, 0.016)


def train_fine_network(rng: np.random.Generator, first: Weights, steps: int) -> dict[str, np.ndarray]:
    rows = _fine_network_rows(rng, Layers(first, coarse_network.SIZES), groups=1 + steps // 12)
    batches = random_batches(rows, rng, [STEPS_PER_CALL] * (steps // STEPS_PER_CALL), 2048)
    return muon(_fine_network_loss, initial_weights(fine_network.SIZES, rng), batches, steps, 0.01)


def _recordings(rng: np.random.Generator) -> Iterator[tuple[np.ndarray, float, np.ndarray]]:
    """Endless groups of emphasised audio, its bandwidth, and each frame's F1-F4, voicing, weight, pitch and scale."""
    while True:
        script = scripts.random_script(rng, GROUP, SECONDS)
        sound = recordings.place(recordings.speak(script, rng), rng)
        weight = np.maximum(script.voiced, 0.2 * (script.aspiration > 0.03))
        scale = np.broadcast_to(script.scale[:, None], weight.shape)
        labels = np.dstack([script.frequency[..., :4], script.voiced, weight, script.pitch, scale]).astype(np.float32)
        labels = labels[:, : -1 : spectra.HOP // recordings.POINT]
        shift, visible = _visible_shift(sound, labels[..., :4], labels[..., 4])
        labels[..., :4] += shift
        labels = np.dstack([labels, visible])
        for _ in range(2):
            bandwidth = float(rng.choice([8000, 4000, 5512.5], p=[0.77, 0.2, 0.03]))
            audio = spectra.pre_emphasise(recordings.record(sound, bandwidth, rng))
            yield audio, bandwidth, labels


def _visible_shift(sound: np.ndarray, poles_hz: np.ndarray, voiced: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How far from the tract's poles (N, T, 4) the resonances appear in the noise-free sound.

    Side branches and the voice source move a peak, and a formant is the peak that a phonetician can see. A network
    taught to undo such shifts guesses at them in real speech, and does worse.
    """
    analysis = spectra.analyse(spectra.pre_emphasise(sound).ravel(), spectra.RATE / 2)
    near = np.ascontiguousarray(poles_hz.reshape(-1, 4))
    hertz, widths, *_ = poles.measure(analysis, spectra.RATE / 2, near)
    shift = hertz - near[..., None]
    own = np.abs(shift) <= np.abs(hertz[..., None] - near[:, None, None]).min(axis=-1)
    trust = (own & (np.abs(shift) < 350) & (widths < 900) & (hertz > 190)) * np.c_[PLAIN_SHARE, 1 - PLAIN_SHARE]
    moved, trusted = (
        ndimage.convolve1d(x.sum(axis=-1).reshape(poles_hz.shape) * voiced[..., None], [1, 2, 2, 2, 1], axis=1)
        for x in (trust * shift, trust)
    )
    return moved / np.maximum(trusted, 3), trusted / 8


def _coarse_network_batches(rng: np.random.Generator, steps: int) -> Iterator[tuple[np.ndarray, ...]]:
    groups = _recordings(rng)
    made = 0
    pool: list[tuple[np.ndarray, ...]] = []
    for done in range(0, steps, STEPS_PER_CALL):
        while made < min(done + 1000, steps) / REUSE:
            audio, bandwidth, labels = next(groups)
            kept = slice(made % coarse_network.STRIDE, None, coarse_network.STRIDE)
            for samples, label in zip(audio, labels):
                analysis = spectra.analyse(samples, bandwidth)
                pool.append((analysis.logs[kept].astype(np.float16), analysis.level[kept], label[kept]))
            made += 1
        del pool[:-POOL]
        columns = map(np.array, zip(*(pool[k] for k in rng.integers(len(pool), size=STEPS_PER_CALL * GROUP))))
        yield tuple(column.reshape(STEPS_PER_CALL, GROUP, *column.shape[1:]) for column in columns)


def _coarse_network_loss(weights: Weights, logs: Any, level: Any, labels: Any) -> Any:
    jnp, layers = jax.numpy, JaxLayers(weights, coarse_network.SIZES)
    outputs = coarse_network.score(layers, coarse_network.encode(layers, logs.astype("float32")), level, 1)
    voiced, weight, pitch, scale = jnp.moveaxis(labels[..., 4:8], -1, 0)
    position = jnp.clip((jnp.log(labels[..., :4]) - LOWEST) / SPACING, 0, GRID - 1)
    wanted = jax.nn.softmax(-2 * (jnp.arange(GRID) - position[..., None]) ** 2)
    formants = optax.softmax_cross_entropy(outputs[..., :VOICING].reshape(wanted.shape), wanted)
    formants = (formants * (0.3 + 0.7 * labels[..., 8:])) @ jnp.array([1, 1, 1, 0.5])
    speaker = abs(outputs[..., PITCH] - jnp.log(pitch / 180))
    speaker += 3 * abs(outputs[..., SCALE] - jnp.log(scale / 1.15))
    voicing = optax.sigmoid_binary_cross_entropy(outputs[..., VOICING], voiced)
    return (weight * formants + voiced * speaker + voicing).mean()


def _fine_network_rows(rng: np.random.Generator, first: Layers, groups: int) -> list[np.ndarray]:
    """The features, candidates and wanted correction of formants drawn from voiced frames."""
    rows = []
    for _, (audio, bandwidth, labels) in zip(tqdm(range(groups), "Analysing", disable=None), _recordings(rng)):
        for samples, label in zip(audio, labels):
            analysis = spectra.analyse(samples, bandwidth)
            coarse = coarse_network.estimate(first, analysis)
            measured = poles.measure(analysis, bandwidth, coarse.hertz)
            features, offsets = fine_network.inputs(analysis, coarse, measured, np.arange(len(label)))
            chance = (0.3 + 0.7 * label[:, 8:]) * (0.7, 0.7, 0.7, 0.3)
            kept = (label[:, 4:5] > 0.3) & (rng.random(chance.shape) < chance)
            wanted = (label[:, :4] - coarse.hertz)[kept]
            rows.append((features[kept.ravel()].astype(np.float16), offsets[kept.ravel()], wanted))
    return [np.concatenate(column) for column in zip(*rows)]


def _fine_network_loss(weights: Weights, features: Any, offsets: Any, wanted: Any) -> Any:
    """Laplace's likelihood, weighted so that the hard cases are not given up for the sake of the easy ones."""
    layers = JaxLayers(weights, fine_network.SIZES)
    correction, log_error = fine_network.refine(layers, features.astype("float32"), offsets)
    weight = jax.lax.stop_gradient(jax.numpy.exp((log_error - 3) / 2))
    return (weight * (abs(correction - wanted) * jax.numpy.exp(-log_error) + log_error)).mean()
